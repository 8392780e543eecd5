"""What a rehearsal found on the dump, and what follows from it for the reader. Nothing here needs a server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from mysqllab.studies.migrations import decision, views
from mysqllab.studies.migrations.applied import Applied
from mysqllab.studies.migrations.change import RowChange
from mysqllab.studies.migrations.decision import Choice
from mysqllab.studies.migrations.plans import Plan
from mysqllab.studies.migrations.report import StatementReport
from mysqllab.studies.migrations.scripts import heading, script_of
from mysqllab.views.forecast import Forecast
from mysqllab.views.text import Text, answer, say

_AFTER_A_TIMEOUT = (
    "If an ALTER times out waiting for a lock, it has changed nothing. Run it again. "
    "A long one needs the lock at its end too, so give it a higher `lock_wait_timeout`."
)


@dataclass(frozen=True)
class Findings:
    steps: Sequence[Applied]
    main: Applied | None  # the step whose plans are timed on scale models
    real_rows: Mapping[str, int]  # as the reader gave them, by table
    matching_share: float | None = None  # of its table's rows, if the main step is an UPDATE or DELETE

    @property
    def reports(self) -> list[StatementReport]:
        return [step.report for step in self.steps]

    @property
    def error(self) -> str:
        return next((report.error for report in self.reports if report.error), "")

    @property
    def is_ddl(self) -> bool:
        return not (self.main and isinstance(self.main.change, RowChange))

    def harms(self) -> list[views.Harm]:
        """What stands against running the script. A stall does not, where another plan may take its place."""
        reports = []
        for step in self.steps:
            has_other_plans = step is self.main or step.safer is not None
            reports.append(replace(step.report, stalls=step.report.stalls and not has_other_plans))
        return [harm for harm in views.harms(reports) if not harm.intended]

    def doubts(self) -> list[str]:
        reports = self.reports
        if self.main and self.main.is_on_a_sample and self.matching_share == 0:
            reports.append(replace(self.main.report, unknown="it matches no row in the dump, which is a sample"))
        return views.doubts(reports)

    def obstacles(self) -> pd.DataFrame:
        """Each harm and doubt, with a SELECT for its rows. An error that no rows cause is left to `remarks`."""
        rows: list[tuple[str, int | None, str | None]] = []
        for harm in self.harms():
            if harm.count:
                rows.append((harm.sentence, harm.count, harm.sql or None))
            elif harm.kind != "error":
                rows.append((harm.sentence, None, None))
        rows += [(doubt, None, None) for doubt in self.doubts()]
        return pd.DataFrame(rows, columns=["what", "rows", "select"], dtype=object)

    def remarks(self) -> Text:
        """Whether it works on the dump, and all that it changes there."""
        kinds = {harm.kind for harm in self.harms()}
        is_one_statement = len(self.steps) == 1
        lines = []
        if self.error:
            lines.append("⚠ **It fails** on {dump}, with {error}.")
        elif not kinds & {"data", "broken"}:
            lines.append("**It works** on {dump}.")
        if "data" in kinds:
            lines.append("⚠ On {dump}, **it changes values** without an error.")
        if "broken" in kinds:
            lines.append("⚠ **It breaks** a view, a stored program or a foreign key.")
        lines += ["{changes}", "It matches {share:%} of the table's rows.", "The server warns: {warnings}"]
        if not self.error and any(step.is_on_a_sample for step in self.steps):
            lines.append("The dump is a sample, so other rows may still make it fail, or lose data.")

        changes = [harm.sentence for harm in views.harms(self.reports) if harm.kind in ("data", "broken")]
        warnings = [warning for report in self.reports for warning in report.warnings]
        return answer(
            "\n".join(lines),
            dump=f"the dump's {self.main.dump_rows:,} rows" if self.main and is_one_statement else "the dump",
            error=self.error,
            changes=changes or None,
            share=self.matching_share if is_one_statement else None,
            warnings=warnings or None,
        )

    def in_context(self, plan: Plan) -> Plan:
        """A plan for the main step, with the scripts of the other steps around its own."""
        position = next(index for index, step in enumerate(self.steps) if step is self.main)
        return replace(plan, before=script_of(self.steps[:position]), after=script_of(self.steps[position + 1 :]))

    def blocked_tables(self, plan: Plan | None) -> list[str]:
        """The tables to which the script blocks writes, if the main step follows this plan."""
        tables: set[str] = set()
        for step in self.steps:
            blocks = step.report.blocks and not step.safer
            if plan and step is self.main:
                blocks = plan.blocks
            if blocks:
                tables.update(step.report.tables)
        return sorted(tables)

    def script(self, plan: Plan | None) -> str:
        """The whole migration, or nothing if it has to be mended first, or its main step has no plan."""
        breaks_objects = any(report.broken for report in self.reports)
        if self.error or breaks_objects or (self.main and not plan):
            return ""
        body = plan.script if plan else script_of(self.steps)
        return heading(self.blocked_tables(plan)) + body

    def advice(self, forecast: Forecast, plans: Mapping[str, Plan], choice: Choice, stall_seconds: float) -> list[Text]:
        """The paragraphs of the decision: what to do, why, what it costs, and the script."""
        best = plans[choice.best] if choice.best else None
        verdict = decision.verdict_of(self.harms(), self.doubts(), choice if self.main else None)
        plan_name = choice.best if len(self.steps) == 1 else None
        blocked = [] if self.error else self.blocked_tables(best)
        lines = [decision.opening(verdict, plan_name, self.is_ddl, blocked, stall_seconds)]

        lines += map(decision.harm_in_words, self.harms())
        intended = [harm.sentence for harm in views.harms(self.reports) if harm.intended]
        lines += [say("{sentence}", sentence=sentence) for sentence in [*self.doubts(), *intended]]
        if best:
            is_named = verdict is decision.Verdict.RUN and bool(plan_name)
            lines += [*self._about_several_steps(), decision.costs(forecast, best, is_named)]
        elif self.main and not self.error:
            lines.append(say("It could not be timed: {why}.", why=forecast.why_none))

        if script := self.script(best):
            lines.append(say("{sql:sql}", sql=script))
            if self.is_ddl:
                lines.append(say(_AFTER_A_TIMEOUT))
        if worst := decision.worst_plan(forecast, choice):
            lines.append(worst)
        return lines

    def _about_several_steps(self) -> list[Text]:
        if len(self.steps) == 1 or not self.main:
            return []
        lines = []
        if self.real_rows:
            sizes = ", ".join(f"{count:,} rows in {table}" for table, count in self.real_rows.items())
            lines.append(say("This assumes {sizes}, and that the dump has all rows of the other tables.", sizes=sizes))
        cautions = {step.safer.caution for step in self.steps if step.safer and step is not self.main}
        lines += [say("⚠ {caution}", caution=caution) for caution in sorted(filter(None, cautions))]
        return [
            *lines,
            say("The figures below are for the costliest statement, {name}.", name=views.named(self.main.report)),
        ]
