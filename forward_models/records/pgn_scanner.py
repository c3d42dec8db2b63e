"""A kernel that finds the tags and the main line of each game in PGN, in one pass over its bytes."""

import numpy as np

from forward_models.kernels import allocating_kernel, kernel

# The columns of the table of games. The tags are names and values with a zero after each, and the moves have spaces.
TAGS_END, MOVES_END, ENDING, FAULT = range(4)
NO_ENDING, FIRST_WINS, SECOND_WINS, DRAW, UNFINISHED = range(5)
NO_FAULT, OPEN_COMMENT, UNBALANCED, MOVES_AFTER_RESULT = range(4)

NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH, UNDERSCORE = b'\n\r "\\_'
OPEN_TAG, CLOSE_TAG, OPEN_BRACE, CLOSE_BRACE, OPEN_LINE, CLOSE_LINE = b"[]{}()"
SEMICOLON, PERCENT, DOLLAR, STAR, DOT, DASH, SLASH, COLON, ZERO, ONE, TWO, NINE = b";%$*.-/:0129"
# Bytes of UTF-8, and those that Windows-1252 has alone.
LATIN, PUNCTUATION, BYTE_ORDER_MARK = 0xC2, 0xE2, 0xEF
NO_BREAK_SPACE, HALF, ELLIPSIS, EN_DASH, WINDOWS_ELLIPSIS = 0xA0, 0xBD, 0xA6, 0x93, 0x85

IN_A_NAME = np.array([bytes([byte]).isalnum() or byte in b"_-+" for byte in range(256)])
ENDS_A_WORD = np.array([byte <= SPACE or byte in b"[{();$" for byte in range(256)])


@kernel
def _at(data: np.ndarray, place: int) -> int:
    return int(data[place]) if place < len(data) else NEWLINE


@kernel
def _blank(data: np.ndarray, place: int) -> int:
    """The length of the white space or the byte order mark that begins here."""
    byte = data[place]
    if byte == LATIN and _at(data, place + 1) == NO_BREAK_SPACE:
        return 2
    if byte == BYTE_ORDER_MARK and _at(data, place + 1) == 0xBB and _at(data, place + 2) == 0xBF:
        return 3
    return 1 if byte <= SPACE else 0


@kernel
def _dot(data: np.ndarray, place: int) -> int:
    """The length of the dot or the ellipsis that begins here."""
    byte = _at(data, place)
    if byte == PUNCTUATION and _at(data, place + 1) == 0x80 and _at(data, place + 2) == ELLIPSIS:
        return 3
    return 1 if byte in (DOT, WINDOWS_ELLIPSIS) else 0


@kernel
def _line_end(data: np.ndarray, place: int) -> int:
    while _at(data, place) != NEWLINE and data[place] != RETURN:
        place += 1
    return place


@kernel
def _after_spaces(data: np.ndarray, place: int) -> int:
    while _at(data, place) in (SPACE, 9):
        place += 1
    return place


@kernel
def _tag_at(data: np.ndarray, place: int) -> tuple[int, int, int]:
    """At a "[": where the name starts and ends, and where the value starts, which is 0 if this is no tag."""
    start = end = _after_spaces(data, place + 1)
    while IN_A_NAME[_at(data, end)]:
        end += 1
    quote = _after_spaces(data, end)
    return start, end, quote + 1 if end > start and _at(data, quote) == QUOTE else 0


@kernel
def _value_end(data: np.ndarray, place: int) -> tuple[int, int]:
    """And where the tag ends. Not all programs escape quotes and backslashes, so a quote closes only before a "]"."""
    fallback = -1
    while _at(data, place) != NEWLINE and data[place] != RETURN:
        if data[place] == BACKSLASH and _at(data, place + 1) in (BACKSLASH, QUOTE):
            place += 1
            if data[place] == QUOTE and _at(data, _after_spaces(data, place + 1)) == CLOSE_TAG:
                fallback = place
        elif data[place] == QUOTE and _at(data, _after_spaces(data, place + 1)) == CLOSE_TAG:
            return place, _after_spaces(data, place + 1) + 1
        place += 1
    return (place if fallback < 0 else fallback), place


@kernel
def _comment_end(data: np.ndarray, place: int, last_brace: int) -> tuple[int, bool]:
    """And whether it closes. One that does not would swallow the next games, so it ends at their first tag."""
    first_tag = -1
    while place < len(data) and data[place] != CLOSE_BRACE:
        if first_tag >= 0 and (data[place] == OPEN_BRACE or place > last_brace):
            return first_tag, False
        starts_a_line = data[place - 1] in (NEWLINE, RETURN)
        if first_tag < 0 and starts_a_line and data[place] == OPEN_TAG and _tag_at(data, place)[2]:
            first_tag = place
        place += 1
    if place < len(data):
        return place + 1, True
    return (place if first_tag < 0 else first_tag), False


@kernel
def _ending(word: np.ndarray) -> int:
    length, first, last = len(word), word[0], word[-1]
    if length == 1 and first == STAR:
        return UNFINISHED
    if length in (3, 7) and first == ONE and word[1] == SLASH and last == TWO:
        return DRAW
    if length >= 3 and last == HALF and HALF in (first, word[1]):
        return DRAW
    has_a_dash = (length == 3 and word[1] in (DASH, COLON)) or (length == 5 and word[1] == PUNCTUATION)
    if has_a_dash and first + last == ZERO + ONE and first in (ZERO, ONE):
        return FIRST_WINS if first == ONE else SECOND_WINS
    return NO_ENDING


@kernel
def _copy(data: np.ndarray, start: int, end: int, out: np.ndarray, used: int, separator: int) -> int:
    for place in range(start, end):
        out[used + place - start] = SPACE if data[place] == separator else data[place]
    out[used + end - start] = separator
    return used + end - start + 1


@kernel
def _is_first_tag(data: np.ndarray, start: int, end: int, tags: np.ndarray, first: int) -> bool:
    """Whether it has the name of the tag at `first`."""
    same = 0
    while same < end - start and tags[first + same] == data[start + same]:
        same += 1
    return same == end - start and tags[first + same] == 0


@allocating_kernel
def scan(data: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table of games, all their tags, and all their moves."""
    tags, moves = np.empty(len(data) + 2, np.uint8), np.empty(2 * len(data) + 2, np.uint8)
    games = [(0, 0, NO_ENDING, NO_FAULT)]  # before the first
    place = tags_end = moves_end = depth = 0
    ending, fault, has_movetext = NO_ENDING, NO_FAULT, False
    last_brace = len(data) - 1
    while last_brace >= 0 and data[last_brace] != CLOSE_BRACE:
        last_brace -= 1
    while True:
        byte, begins_a_game = _at(data, place), place >= len(data)
        name_start, name_end, value_start = _tag_at(data, place) if byte == OPEN_TAG else (0, 0, 0)
        digits_end = place
        while ZERO <= _at(data, digits_end) <= NINE:
            digits_end += 1
        is_numbered = digits_end > place and _dot(data, digits_end) > 0
        has_tags = tags_end > games[-1][TAGS_END]
        if value_start:
            first = games[-1][TAGS_END]
            begins_a_game = has_movetext or (has_tags and _is_first_tag(data, name_start, name_end, tags, first))
        elif is_numbered and ending:
            begins_a_game = byte == ONE and digits_end == place + 1  # one without tags
            fault = fault if begins_a_game else MOVES_AFTER_RESULT
        if begins_a_game:
            if has_tags or moves_end > games[-1][MOVES_END]:
                games.append((tags_end, moves_end, ending, fault or (UNBALANCED if depth else NO_FAULT)))
            ending, fault, has_movetext, depth = NO_ENDING, NO_FAULT, False, 0
        if place >= len(data):
            return np.array(games)[1:], tags[:tags_end], moves[:moves_end]
        if _blank(data, place) or byte == NO_BREAK_SPACE:
            place += max(_blank(data, place), 1)
        elif value_start:
            value_end, place = _value_end(data, value_start)
            tags_end = _copy(data, name_start, name_end, tags, tags_end, 0)
            tags_end = _copy(data, value_start, value_end, tags, tags_end, 0)
        elif byte == OPEN_TAG:  # such as ChessBase's [#] for a diagram
            while _at(data, place) not in (CLOSE_TAG, NEWLINE, RETURN):
                place += 1
            place += 1
        elif byte == OPEN_BRACE:
            place, closes = _comment_end(data, place + 1, last_brace)
            if not closes and not ending:
                fault, has_movetext = OPEN_COMMENT, True
        elif byte == SEMICOLON or (byte == PERCENT and (not place or data[place - 1] in (NEWLINE, RETURN))):
            place = _line_end(data, place)
        elif byte in (OPEN_LINE, CLOSE_LINE):
            depth += 0 if ending else 1 if byte == OPEN_LINE else -1
            fault, place = UNBALANCED if depth < 0 else fault, place + 1
        elif is_numbered or _dot(data, place):
            place = digits_end + _dot(data, digits_end)
        else:
            start, place = place, place + 1
            while not ENDS_A_WORD[_at(data, place)] and not _blank(data, place):
                if byte == DOLLAR and not ZERO <= data[place] <= NINE:
                    break
                place += 1
            if byte != DOLLAR and depth == 0 and not ending:
                ending, has_movetext = _ending(data[start:place]), True
                moves_end = moves_end if ending else _copy(data, start, place, moves, moves_end, SPACE)
