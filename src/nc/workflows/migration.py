"""Going on with the runs of an earlier release, which trained each model on a single corpus."""

from collections.abc import Mapping
from typing import Any

from nc.corpus.mixture import Weighted
from nc.corpus.prepared import SUMMARY_FILE, Corpus
from nc.workflows.workspace import Workspace


def single_corpus(work: Workspace, own: Corpus, begun: Mapping[str, Any]) -> list[Weighted]:
    """The corpus that a run began on, if that is the user's present text or was made of it."""
    folder = work.folder / f"corpus-{begun.get('data')}"
    if folder == own.folder:
        return [Weighted(folder)]
    if not (folder / SUMMARY_FILE).exists():
        return []
    # One of back-translations doesn't name its text, so there must be no other that it could be.
    corpora = [Corpus(one.parent) for one in work.folder.glob(f"corpus-*/{SUMMARY_FILE}")]
    alike = [one for one in corpora if one.vocabulary("target") == own.vocabulary("target")]
    amounts = {str(one.summary.kept) for one in alike if "mono" in one.summary.kept}
    is_made = any(one.folder == folder and "mono" not in one.summary.kept for one in alike)
    is_ours = is_made and len(amounts) == 1 and any(work.folder.glob("back-translated-*/train.*"))
    return [Weighted(folder)] if is_ours else []
