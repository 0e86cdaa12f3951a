"""Kill prepare, train and decode at random moments, and compare the results with unbroken runs."""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import toy

# Says when the imports are done, so that every kill lands in the work.
LAUNCH = (
    "import sys, torch._dynamo, torch.utils.tensorboard, nc.cli.decode, nc.cli.train;"
    "print(flush=True); nc.cli.main(sys.argv[1:]); print('done', flush=True)"
)


def run(arguments: list, kill_after: float | None = None) -> float | None:
    """The seconds of work, or None if it was killed first."""
    command = [sys.executable, "-c", LAUNCH, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        job.stdout.readline()
        started = time.monotonic()
        if kill_after is not None:
            time.sleep(kill_after)
            job.kill()
        out, errors = job.communicate()
    if out.endswith("done\n"):
        return time.monotonic() - started
    if kill_after is None or job.returncode != -9:
        sys.exit(f"{arguments[0]} failed: {errors}")
    return None


def contents(path: Path) -> dict[str, bytes]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return {file.name: file.read_bytes() for file in files if file.is_file()}


def main(kills: int = 50) -> None:
    generator = random.Random(0)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        data, whole, broken = (
            toy.write_corpus(root / "data", 30_000),
            root / "whole",
            root / "broken",
        )
        recipe = toy.RECIPE.replace("dropout = 0.0", "dropout = 0.1\nsave_minutes = 0")
        (data / "recipe.toml").write_text(recipe)
        text = toy.write_lines(root / "input", toy.pairs(5000, 3)[0])
        settings, one_core = ["--recipe", data / "recipe.toml"], ["--threads", 1, "--device", "cpu"]
        stages = {
            "corpus": ["prepare", *settings, "--data", data, "--out"],
            "system": [
                "train",
                "direct",
                *settings,
                "--corpus",
                whole / "corpus",
                *one_core,
                "--out",
            ],
            "output": ["decode", "--system", whole / "system", "-i", text, *one_core, "-o"],
        }
        broken.mkdir()
        for number, (name, arguments) in enumerate(stages.items()):
            seconds = run([*arguments, whole / name])
            wanted, landed, compared = len(range(number, kills, len(stages))), 0, 0
            while landed < wanted:
                # Training goes on from its checkpoint, so it is killed sooner and more often.
                moment = generator.uniform(0, seconds / (3 if name == "system" else 1))
                if run([*arguments, broken / name], moment) is None:
                    landed += 1
                    if name != "system" and (broken / name).exists():
                        assert contents(broken / name) == contents(whole / name), "a partial result"
                else:
                    assert contents(broken / name) == contents(whole / name)
                    compared += 1
                    shutil.rmtree(broken)
                    broken.mkdir()
            run([*arguments, broken / name])
            assert contents(broken / name) == contents(whole / name)
            print(f"{arguments[0]}: {landed} kills; {compared + 1} finished runs, all identical")


if __name__ == "__main__":
    cyclopts.run(main)
