"""The recipes that come with the package."""

from pathlib import Path


def recipe_file(name: Path) -> Path:
    """A user's own file, or else ours of that name. Either may be named without its ending."""
    name = name if name.suffix else name.with_suffix(".toml")
    ours = Path(__file__).parent / name
    return ours if ours.is_file() and not name.exists() else name
