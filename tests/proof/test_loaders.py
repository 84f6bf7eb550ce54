"""Python that reads a unit by a name which it computes, changes the text and compiles it."""

import pytest

from tests.corpus import planned
from tests.kernels import LOCAL

# In pieces, or the proof of `samples/` would take this file for such a program.
JIT, SUFFIX = "cupy.Raw" + "Kernel", ".c" + "u"
CHANGE = '.replace("// meet", "__cluster_barrier_wait();")'
READ = f'def read(name):\n    return open(f"{{name}}{SUFFIX}").read()\n'
BUILD = f'def build(text):\n    return {JIT}(text, "own")\n'


@pytest.mark.parametrize(
    "scripts",
    [
        {"main.py": f"for each in os.listdir():\n    {JIT}(open(each).read(){CHANGE})\n"},
        {"main.py": f'{JIT}(Path(sys.argv[1]).with_suffix("{SUFFIX}").read_text(){CHANGE})\n'},
        {"files.py": READ, "main.py": f"from files import read\n{JIT}(read(sys.argv[1]){CHANGE})\n"},
        {"jit/__init__.py": BUILD, "main.py": f"import jit\n{READ}jit.build(read(sys.argv[1]){CHANGE})\n"},
        {"files.py": READ, "jit.py": BUILD, "main.py": f"import files, jit\njit.build(files.read(name){CHANGE})\n"},
        {"main.py": f'for each in glob("*{SUFFIX}"):\n    {JIT}(contents(each){CHANGE})\n'},
        {"main.py": f'text = open(f"{{name}}{SUFFIX}").read(){CHANGE}\nnv' + "rtc_build(text)\n"},
    ],
    ids=[
        "listed",
        "suffix",
        "read-elsewhere",
        "compiled-elsewhere",
        "both-elsewhere",
        "unknown-reader",
        "unknown-compiler",
    ],
)
def test_its_words_count_for_every_kernel(scripts):
    def verdicts(change):
        files = {name: text.replace(CHANGE, change).encode() for name, text in (LOCAL | scripts).items()}
        return [site.verdict for site in planned(files).sites]

    assert (verdicts(""), verdicts(CHANGE)) == (["local"], ["unproven"])
