"""The manual's examples, run in order as a reader would. Blocks marked `text` or `bash` need more than a laptop."""

import re
import runpy
import shlex
import sys

import pytest
from helpers import ROOT

from qusnet.stats.catalogue import STATISTICS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHRUNK = ["data.train=64", "data.val=32", "data.test=32", "trainer.max_epochs=1"]
FEW_FRAMES = ["data.train=2", "data.val=1", "data.test=2", "data.batch_size=2", "trainer.max_epochs=1"]
FEW_DRAWS = ["model.validation.permutations=4", "model.validation.bootstrap=20", "model.validation.folds=[3]"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch, qusnet_command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setattr("qusnet.stats.catalogue.STATISTICS", dict(STATISTICS))
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target

    for name, content in re.findall(r"`(\w+\.yaml)`:\n\n```yaml\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(content)
    for module, language, block in re.findall(r"(?:`(\w+\.py)`:\n\n)?```(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            script = tmp_path / (module or "example.py")
            script.write_text(block)
            if not module:
                runpy.run_path(script)
        for line in block.splitlines() if not language else ():
            _, *arguments = shlex.split(line.replace("python train.py", "qusnet train"), comments=True)
            arguments += SHRUNK * ("experiment=smoke" in arguments)
            arguments += FEW_FRAMES * ("finetune=probe" in arguments)
            arguments += FEW_DRAWS * bool({"experiment=chw", "experiment=measured"} & set(arguments))
            if line.startswith(("qusnet", "python train.py")):
                status, _, error = qusnet_command(*arguments)
                assert not status, (line, status, error)
