"""Rebuilds the shipped sample of games.

apt-get download goban-original-games && dpkg-deb -x goban-original-games_*.deb goban
python scripts/build_sample.py goban/usr/share/goban
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from forward_models.go.format import GoFormat
from forward_models.records.index import index_games
from framework.config.experience import SAMPLE
from framework.tasks.go.options import SAMPLE_DIR

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("games", help="the package's usr/share/goban folder")
    parser.add_argument("--out", default=SAMPLE_DIR)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:  # the list of skipped games is not shipped
        report = index_games([args.games], SAMPLE, folder, GoFormat(), compress=True)
        for path in Path(folder).glob("*.h5"):
            shutil.copy(path, args.out)
    print(
        f"{report.train} train and {report.test} test games, {report.duplicates} duplicates",
        *report.reasons(),
        sep="\n",
    )
