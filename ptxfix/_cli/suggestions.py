"""The commands to run next, with the flags that were typed."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import PlanFlags
from ptxfix._git.location import git_dir
from ptxfix._model import Exemption, Language, Plan, Site, Verdict
from ptxfix._report.terminal import Suggestion


class Invocation(NamedTuple):
    flags: PlanFlags
    build: BuildOptions
    paths: Sequence[Path]

    def command_line(self, command: str, *first: str) -> str:
        """Ready to paste into a shell. `first` are the arguments before the paths."""
        flags, build = self.flags, self.build
        valued = {"--std": build.std, "--arch": build.arch, "--nvcc": build.nvcc, "--jobs": build.jobs}
        switches = {"--prove-with-nvcc": build.prove_with_nvcc}
        if command.startswith("apply"):
            valued["--verify-command"] = build.command
            switches |= {"--verify-all": build.all_units, "--require-unit": build.require_unit}
        listed: dict[str, Sequence[object]] = {
            "--compile-commands": [_shortest(build.compile_commands)] if build.compile_commands else [],
            "--unit": list(map(_shortest, build.units)),
            "--guard": [flags.guard] if flags.guard else [],
            "--unproven": [flags.unproven] if flags.unproven else [],
            "-I": flags.include_dirs,
            "-D": flags.defines,
            "--rules": flags.rule_dirs,
        }
        words = ["ptxfix", *command.split()]
        words += [f"{flag}={value}" for flag, value in valued.items() if value]
        words += [flag for flag, is_set in switches.items() if is_set]
        words += [word for flag, values in listed.items() for value in values for word in (flag, str(value))]
        arguments = map(str, (*first, *self.paths))
        return shlex.join(words + [f"./{each}" if each.startswith("-") else each for each in arguments])

    def to_apply(self, plan: Plan) -> list[Suggestion]:
        return [Suggestion(self.command_line("apply"), "verify and apply the fix")] if plan.fixes else []

    def about_what_is_left(self, plan: Plan) -> list[Suggestion]:
        """For the sites that have no edit."""
        left = [site for site in plan.sites if site.is_open and not site.fixable]
        suggestions = [Suggestion(self._explain(plan, site), "see the kernels and the chain") for site in left[:1]]
        in_cuda = (site for site in left if site.language in (Language.CUDA, Language.EMBEDDED_CUDA))
        if not self.flags.unproven and any(site.verdict is Verdict.UNPROVEN and not site.is_error for site in in_cuda):
            command = self.command_line("apply --unproven trap")
            suggestions.append(Suggestion(command, "fix unproven sites too, behind a run-time check"))
        curable = (
            site for site in plan.sites if site.still_costs and site.verdict in (Verdict.LOCAL, Verdict.UNPROVEN)
        )
        if any(site.exemption is not Exemption.SUPPRESSED for site in curable):
            purpose = "fix, as it is built, what no patch here reaches"
            suggestions.append(Suggestion("ptxfix run -- BUILD COMMAND", purpose))
        return suggestions

    def _explain(self, plan: Plan, site: Site) -> str:
        place = f"{_shortest(plan.root / site.span.path).as_posix()}:{site.span.line}"
        # Outside git, only the paths say where the program ends.
        program = () if git_dir(plan.root) else self.paths or [Path()]
        return self._replace(paths=program).command_line("explain", place)


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
