"""The flags that several commands share, and how they merge with the repository's settings."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import click

from ptxfix import _settings
from ptxfix._build.options import BuildOptions
from ptxfix._limits import PROOF_UNITS
from ptxfix._model import DEFINE, TARGETS, Compile, Guard, Options, Unproven, macro_name
from ptxfix._report.terminal import Detail
from ptxfix._settings import Settings
from ptxfix._workspace.scope import Scope

_Command = Callable[..., None]
_Decorator = Callable[[_Command], _Command]

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def grouped(keyword: str, group: type[Any], *options: _Decorator) -> _Decorator:
    """Add options that are named for the fields of a dataclass, and reach the command as one keyword."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def with_group(**values: Any) -> None:
            own = {field.name: values.pop(field.name) for field in fields(group) if field.name in values}
            command(**{keyword: group(**own)}, **values)

        decorated: _Command = with_group
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


@dataclass(frozen=True)
class PlanFlags:
    """As they were typed."""

    guard: Guard | None = None
    unproven: Unproven | None = None
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    rule_dirs: tuple[Path, ...] = ()

    def resolve(self, paths: Sequence[Path]) -> tuple[Options, Settings]:
        """Flags win over settings. With no path, the working directory is meant."""
        scope = Scope.of(_absolute(paths or [Path()]))
        settings = _settings.load(Path(os.path.commonpath(scope.paths)), scope.root)
        defines = {macro_name(define): define for define in (*settings.defines, *self.defines)}
        options = Options(
            paths=scope.paths,
            guard=self.guard or settings.guard or Guard.ARCH,
            unproven=self.unproven or settings.unproven or Unproven.SKIP,
            include_dirs=tuple(dict.fromkeys(each.resolve() for each in (*self.include_dirs, *settings.include_dirs))),
            defines=tuple(defines.values()),
            rule_dirs=(*_absolute(self.rule_dirs), *settings.rule_dirs),
            library_files=settings.library_files,
            exclude=settings.exclude,
            vendored=settings.vendored,
            edit=settings.edit,
        )
        return options, settings

    def notice(self, options: Options) -> str:
        """A repository's setting must not bring unproved edits unseen."""
        if self.unproven or options.unproven is Unproven.SKIP:
            return ""
        return (
            f'note: the setting `unproven = "{options.unproven}"` makes `apply` edit sites that are NOT PROVED; '
            "--unproven skip overrules it"
        )


def with_settings(build: BuildOptions, settings: Settings) -> BuildOptions:
    """Flags win."""
    return replace(
        build,
        std=build.std or settings.std,
        arch=build.arch or settings.arch,
        nvcc_flags=settings.nvcc_flags,
        compile_commands=build.compile_commands or settings.compile_commands,
        timeout=settings.build_timeout or build.timeout,
    )


def use_of_nvcc(verify: bool | None, dry_run: bool, prove_with_nvcc: bool) -> tuple[Compile, bool]:
    """How much the proof may compile, and whether the edits are verified."""
    if verify is False and prove_with_nvcc:
        raise click.UsageError("--prove-with-nvcc compiles, so it cannot go with --no-verify")
    extent = Compile.NONE if verify is False else Compile.NEEDED
    return extent, (prove_with_nvcc or not dry_run) if verify is None else verify


def _absolute(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(path.absolute() for path in paths)


def _checked(context: click.Context, parameter: click.Parameter, defines: tuple[str, ...]) -> tuple[str, ...]:
    for define in defines:
        if not DEFINE.fullmatch(define):
            raise click.BadParameter(f"{define!r} is not NAME or NAME=VALUE")
    return defines


paths_argument = click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[PATH]...")
rules_option = click.option(
    "--rules", "rule_dirs", multiple=True, type=_FOLDER, metavar="DIR", help="Add the rules in this folder."
)
compile_option = click.option(
    "--compile",
    "extent",
    type=click.Choice(Compile, case_sensitive=False),
    default=Compile.NEEDED,
    help="What nvcc builds: nothing, the cluster kernels that reach a copy (needed, the default), or every unit.",
)
verify_option = click.option(
    "--verify/--no-verify", default=None, help="Whether to compile the fix first. --no-verify runs no compiler at all."
)
_PREPROCESSING = (
    click.option("-I", "include_dirs", multiple=True, type=_FOLDER, metavar="DIR", help="Add an include directory."),
    click.option("-D", "defines", multiple=True, callback=_checked, metavar="NAME[=VALUE]", help="Define a macro."),
)
_EDITING = (
    click.option(
        "--guard",
        type=click.Choice(Guard, case_sensitive=False),
        help="Where the new form is used: on sm_12x (arch, the default), from CUDA 12.8 on (toolkit), or everywhere.",
    ),
    click.option(
        "--unproven",
        type=click.Choice(Unproven, case_sensitive=False),
        help="Leave unproven sites (skip, the default), rewrite them with a run-time check (trap), or on your word.",
    ),
)
_BUILDING = (
    click.option("--std", metavar="STD", help="The C++ standard, such as c++20.  [default: the project's]"),
    click.option("--arch", type=click.Choice(TARGETS), help="The target.  [default: those that emit the copy]"),
    click.option("--nvcc", type=click.Path(path_type=Path), metavar="PATH", help="The compiler to use."),
    click.option(
        "--compile-commands",
        type=click.Path(exists=True, resolve_path=True, path_type=Path),
        metavar="FILE",
        help="Take flags from this database.  [default: one at the top or in a build folder]",
    ),
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Compilers at once.  [default: cores, up to 8]"),
    click.option(
        "--unit",
        "units",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
        multiple=True,
        metavar="FILE",
        help="Verify in this unit, or give it to --compile all, and search for no other. May be repeated.",
    ),
    click.option("--prove-with-nvcc", is_flag=True, help=f"Build all units that a proof needs, past {PROOF_UNITS}."),
)
_VERIFYING = (
    click.option("--require-unit", is_flag=True, help="Refuse an edit that only a probe verified."),
    click.option("--verify-all", "all_units", is_flag=True, help="Build every unit that reaches an edit."),
    click.option("--verify-command", "command", metavar="COMMAND", help="Run this to build edited Python kernels."),
)
_DETAIL = (
    click.option("-v", "--verbose", is_flag=True, help="List every site, with its chains."),
    click.option("-q", "--quiet", is_flag=True, help="Print the summary alone."),
)

source_options = grouped("flags", PlanFlags, *_PREPROCESSING)
plan_options = grouped("flags", PlanFlags, *_EDITING, *_PREPROCESSING, rules_option)
proof_options = grouped("build", BuildOptions, *_BUILDING)
build_options = grouped("build", BuildOptions, *_BUILDING, *_VERIFYING)
detail_options = grouped("detail", Detail, *_DETAIL)
