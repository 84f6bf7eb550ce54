"""Where flags come from, and that nothing a repository names is ever run."""

import codecs
import json

import pytest

from ptxfix._build.architectures import older_ptx, targets_in
from ptxfix._build.database import read_database
from ptxfix._build.files import BuildFiles
from ptxfix._build.flags import read_flags
from ptxfix._errors import PtxfixError


@pytest.mark.slow
def test_a_database_gives_flags_and_none_of_its_programs_run(project, builds, tmp_path):
    marker = tmp_path / "ran"
    odd = f"$(touch {marker.name})"
    unit = '#include "load.cuh"\nstatic_assert(SIZE == 4 && sizeof(TEXT) > 9);\n'
    made = project({f"{odd}/load.cuh": "", f"`{odd}`.cu": unit, "tool": f"#!/bin/sh\ntouch {marker}\n"})
    (made.root / "tool").chmod(0o755)
    tool = str(made.root / "tool")
    made.write({"build/more.rsp": f"-DSIZE=4 -ccbin {tool} '-I../{odd}'"})
    arguments = [tool, "--options-file", "more.rsp", f'-DTEXT="$(touch {marker})"', f"-Xcompiler=-wrapper,{tool}"]
    arguments += ["-gencode", "arch=compute_100,code=sm_120"]
    entry = {"directory": str(made.root / "build"), "file": f"../`{odd}`.cu", "arguments": arguments}
    made.write({"build/compile_commands.json": json.dumps([entry])})

    opened, path = builds(made, nvcc_flags=(f"--compiler-bindir={tool}",)), made.root / f"`{odd}`.cu"
    built = opened.build(path, "sm_120")
    assert (built.failure, built.unit.found, marker.exists()) == ("", (), False)
    assert "left out" in opened.warnings[0]
    assert "compute_100 PTX on sm_120" in opened.older_ptx([path])[0]


def test_only_known_flags_are_kept(tmp_path):
    line = "-O3 -Xlinker -DNO -I inc -isystem=sys -D A=1 -UB --std c++20 -Xcompiler -fPIC,-DC -Xptxas -O2,-o,x -dc -run"
    flags = read_flags(line.split(), tmp_path)
    assert flags.include_dirs == [tmp_path / "inc", tmp_path / "sys"]
    assert flags.macros == {"A": "A=1", "B": None, "C": "C"}
    assert (flags.std, flags.switches) == ("c++20", ["-Xptxas=-O2", "-rdc=true"])


def test_a_list_of_macros_is_split_as_nvcc_splits_it(tmp_path):
    flags = read_flags(["-DA,B=2", r"-DC=1\,2", '-DD="x,y"', "-DF(a,b)=a"], tmp_path)
    assert list(flags.macros.values()) == ["A", "B=2", "C=1,2", 'D="x,y"', "F(a,b)=a"]


@pytest.mark.slow
def test_a_header_to_include_first_is_searched_for(builds):
    opened = builds({"inc/first.h": "#define N 1\n", "k.cu": "int n = N;"}, nvcc_flags=("-Iinc", "-include", "first.h"))
    assert not opened.build(opened.root / "k.cu", "sm_120").failure


ENTRY = [
    {"directory": ".", "file": "k.cu", "command": 'nvcc -I"my dir" -DX=1 -c k.cu'},
    {"file": "a.c", "command": "cc"},
]
TEXT = json.dumps(ENTRY, indent=2)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-le"),
        TEXT.replace('"cc"', '"cc -DG=\xf6"').encode("latin-1"),
        TEXT.replace('"k.cu"', '".\\\\k.cu"').encode(),
        TEXT.replace("}\n]", "},\n]").encode(),
    ],
)
def test_a_database_is_read_as_people_save_it(tmp_path, data):
    (tmp_path / "compile_commands.json").write_bytes(data)
    ((file, (flags,)),) = read_database(tmp_path, tmp_path, tmp_path).items()
    assert (file, flags.include_dirs, flags.macros) == (tmp_path / "k.cu", [tmp_path / "my dir"], {"X": "X=1"})


@pytest.mark.parametrize(("text", "message"), [("[{", "not JSON"), ("{}", "a list"), ('[{"file": 1}]', "entry 1")])
def test_a_broken_database_is_an_error_only_if_it_was_asked_for(project, builds, text, message):
    made = project({"compile_commands.json": text})
    with pytest.raises(PtxfixError, match=message):
        builds(made, compile_commands=made.root / "compile_commands.json")
    assert message in builds(made).warnings[0].private


@pytest.mark.parametrize(
    ("build_file", "virtual"),
    [
        ("-gencode arch=compute_90,code=[sm_90,compute_90]", 90),
        ("-gencode arch=compute_100,code=sm_120", 100),
        ("-gencode arch=compute_90a,code=sm_90a", None),
        ('TORCH_CUDA_ARCH_LIST="8.0;9.0+PTX"', 90),
        ("set(CMAKE_CUDA_ARCHITECTURES 80 90)", 90),
        ("set(CMAKE_CUDA_ARCHITECTURES 90 120)", None),
        ("set(CMAKE_CUDA_ARCHITECTURES 90-real)", None),
        ("nvcc -arch=sm_120a", None),
        ("nvcc -arch=compute_90\nblack -l 120 .\nCUDA_HOME = /usr/local/cuda-12.1", 90),
        ('nvcc -arch=compute_90\nKNOWN = [\n  "9.0",\n  "12.0a",\n]', None),
        ("nvcc -arch=compute_90 -code=sm_120 k.cu", 90),
        ("nvcc --gpu-architecture compute_100 --gpu-code sm_100,sm_120 k.cu", 100),
    ],
)
def test_older_ptx_on_sm_120_is_noticed(build_file, virtual):
    assert older_ptx(targets_in(build_file)) == virtual


@pytest.mark.parametrize(("arch", "virtual"), [("sm_90a", 90), ("sm_100a", 100), ("sm_100f", 100), ("compute_90a", 90)])
def test_a_specific_arch_embeds_plain_ptx_too(tmp_path, arch, virtual):
    flag = f"-arch={arch}"
    assert older_ptx(targets_in(flag)) == older_ptx(read_flags([flag], tmp_path).targets) == virtual


@pytest.mark.slow
@pytest.mark.parametrize(("named", "main"), [("sm_120", "sm_120a"), ("sm_121", "sm_121a"), ("sm_121f", "sm_121f")])
def test_a_unit_is_built_for_the_chip_that_its_build_names(project, builds, named, main):
    made = project({"k.cu": "", "Makefile": f"k.o: k.cu\n\tnvcc -arch={named} -c k.cu\n"})
    opened, path = builds(made), made.root / "k.cu"
    assert (opened.targets(path)[0], opened.main_target(path)) == (named, main)


def test_a_build_file_in_a_tools_folder_gives_no_flags(tmp_path):
    files = [tmp_path / "tools/build.sh", tmp_path / "node_modules/x/build.sh"]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text("nvcc -" + "DSIZE=7 k.cu\n")
    assert BuildFiles(tmp_path, files).of(tmp_path / "k.cu") == files[:1]
