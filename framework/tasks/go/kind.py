"""What Go adds to the parts that all games share."""

from typing import TYPE_CHECKING, Any

from framework.config.defaults import Values
from framework.tasks.games.kind import Kind
from framework.tasks.go import play_options as flags

if TYPE_CHECKING:
    from forward_models import IndexedDataset
    from forward_models.records.format import RecordFormat


class GoKind(Kind):
    title = "Go"
    flag_groups = {
        "index": (flags.GoIndexOptions,),
        "player": (flags.KomiOfPlay, flags.RulesOfPlay, flags.RankGapOfPlay),
        "loading": (flags.OwnPlanes,),
        "play": (flags.OwnPlanes, flags.BoardOfPlay, flags.KomiOfPlay),
        "match": (flags.OwnPlanes, flags.BoardOfPlay, flags.KomiOfPlay, flags.RulesOfPlay, flags.HandicapOptions),
    }
    player = "framework.tasks.go.player:GoPlayer"
    contest = "framework.tasks.go.match:GoContest"

    def record_format(self, game: Any, given: Values) -> "RecordFormat":
        from forward_models.go.format import GoFormat

        return GoFormat(given.get("board_size"), given.get("max_handicap"))

    def format_of(self, dataset: "IndexedDataset") -> "RecordFormat":
        return self.record_format("go", {}).for_data_set(dataset)


KIND = GoKind()
