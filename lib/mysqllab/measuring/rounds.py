"""The rounds of a notebook's cases: each case warms up, and is then timed in slices, in paused turns or whole."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mysqllab.analysis.bottlenecks import ENOUGH_SAMPLES
from mysqllab.analysis.paired import MIN_ROUNDS
from mysqllab.errors import Unavailable
from mysqllab.measuring import timing
from mysqllab.measuring.pausing import paused_round
from mysqllab.measuring.pool import ServerPool, ServerSpec
from mysqllab.measuring.recording import Recording
from mysqllab.measuring.sampling import as_shares
from mysqllab.measuring.scheduler import Effort, Scheduler, short_rounds
from mysqllab.measuring.slices import slice_seconds, sliced_round
from mysqllab.measuring.trial import Rules, Trial
from mysqllab.measuring.turns import CaseFailed, shuffled
from mysqllab.results.model import BEFORE, SAMPLED, Design, Measurement, Problem
from mysqllab.results.store import Recorder
from mysqllab.servers.base import Server, Servers
from mysqllab.workloads.case import Case
from mysqllab.workloads.clients.workers import Workers

# A warm-up is repeated until the sampler has seen enough of it, and cut short where it would be long.
_MOST_PASSES = 4
_LONGEST_PASS = 5.0
_FEWEST_ROWS = 10_000


def measure(
    servers: Servers,
    recorder: Recorder,
    sampler: Workers,
    design: Design,
    cases: list[Case],
    rules: Rules,
    effort: Effort,
) -> Measurement:
    recording = Recording(recorder, design)
    cases = [replace(case, baseline=record.baseline) for case, record in zip(cases, design.cases, strict=True)]
    with ServerPool(servers, cases, design.sliced) as pool:
        return Scheduler(recording, CaseRounds(pool, recording, sampler, cases, rules, effort.rounds), effort).run()


class CaseRounds:
    """It is the `Rounds` of a scheduler."""

    def __init__(
        self, pool: ServerPool, recording: Recording, sampler: Workers, cases: list[Case], rules: Rules, rounds: int
    ) -> None:
        self._pool = pool
        self._recording = recording
        self._sampler = sampler
        self._cases = {case.name: case for case in cases}
        self._rules = rules
        self._asked_rounds = rounds
        self._warms_up = rules.warms_up and rounds > 1  # A single round has no verdict to protect.
        self._order = np.random.default_rng([*rules.seed, zlib.crc32(recording.design.name.encode())])
        self._warm_ups: dict[str, timing.WarmUp] = {}
        self._sampled: dict[str, dict[str, float]] = {}  # It is kept until it is saved with the case's first trial.
        self._already_sampled: set[str] = set()  # in a trial that counts, for want of a warm-up
        self._expected_seconds: dict[str, float] = {}
        self._paused_sets: list[list[Case]] = []
        self._paused_rounds: Counter[str | None] = Counter()  # by the set's baseline
        self._warm_servers: set[ServerSpec] = set()

        specs = pool.specs(cases)
        targets = {case.target for case in cases}
        self.replaces_servers = bool(specs) and max(len(specs), len(targets)) > 1
        groups = pool.groups(cases)
        self._is_one_group = len(groups) == 1
        if self.replaces_servers and not all(pool.fit(pool.specs(group)) for group in groups):
            self.replaces_servers = False  # Not even two servers fit, so one is restarted for each trial.
            self._give_up_slices()
        self._may_pause = rules.may_pause and rounds >= MIN_ROUNDS and (self.replaces_servers or len(specs) == 1)
        # Copying a server restarts it with its own settings. So if there may be copies, other settings go on a clone.
        needs_restart = self._may_pause and len(cases) > 1 and any(spec.settings for spec in specs)
        self._runs_on_clones = self.replaces_servers or (needs_restart and pool.fit(specs))
        self.first_rounds = short_rounds(rounds) if self._sliced else rounds

    @property
    def _sliced(self) -> tuple[str, ...]:
        return self._recording.design.sliced

    def _give_up_slices(self) -> None:
        self._recording.design = replace(self._recording.design, sliced=())

    def _sound(self, cases: list[Case]) -> list[Case]:
        return [case for case in cases if case.name not in self._recording.problems]

    def _named(self, names: list[str]) -> list[Case]:
        return self._sound([self._cases[name] for name in names])

    def groups(self, cases: list[str]) -> list[list[str]]:
        if not self.replaces_servers or self._is_one_group:
            return [cases]
        return [[case.name for case in group] for group in self._pool.groups([self._cases[name] for name in cases])]

    def server_sets(self, rounds: int) -> int:
        """A server's own speed matters most where the rounds are sharp, and new ones cost least where they are few."""
        if not self.replaces_servers:
            return 1
        lots = rounds // self.first_rounds
        if self._sliced or len(self._pool.specs(self._cases.values())) <= 2:
            return 3 * lots
        return 2 if self._recording.trials == 0 else lots

    # Warming up.

    @contextmanager
    def servers_for(self, cases: list[str]) -> Iterator[None]:
        if self._runs_on_clones:
            self._pool.start_clones(self._pool.specs(self._named(cases)))
        for case in shuffled(self._named(cases), lambda case: case.baseline, self._order):
            self._warm_up(case, self._pool.one_each([case])[case.name])
        if self._may_pause:
            self._plan_paused_turns(self._named(cases))
        yield
        if self.replaces_servers:
            # Cases rotate over the copies of a server, so those need no replacing. Another group needs their room.
            copies = {spec for spec in self._warm_servers if spec.copy and self._is_one_group}
            self._pool.close_clones(keep=copies)
            self._warm_servers = copies

    def _warm_up(self, case: Case, spec: ServerSpec) -> None:
        """A case's first pass is whole, and sampled. On each further server, a short one opens its tables."""
        rules = replace(self._rules, seed=(*self._rules.seed, 0))
        if case.name not in self._warm_ups and (case.name in self._sliced or self._warms_up):
            self._sample(case, rules)
        elif spec not in self._warm_servers and self._warms_up:
            self._recording.note(case.name, self._pool.run(rules.shortened(), case, spec=spec))
        self._warm_servers.add(spec)

    def _sample(self, case: Case, rules: Rules) -> None:
        rules = replace(rules, sampler=self._sampler)
        if rules.rows is not None and rules.seconds:  # A time box cannot end a batch, so there are fewer rows too.
            count = min(max(len(rules.rows) // 10, _FEWEST_ROWS), len(rules.rows))
            if case.name in self._sliced:  # As in a slice, a function that gathers rows must be left with a remainder.
                count = (count - 1) | 1
            rules = replace(rules, rows=rules.rows.first(count), seconds=min(rules.seconds, _LONGEST_PASS))
        if (case.workload.steady_seconds(None) or 0) > _LONGEST_PASS:
            rules = replace(rules, brief=_LONGEST_PASS)
        states: Counter[str] = Counter()
        passes = []
        for _ in range(1 if self._asked_rounds == 1 else _MOST_PASSES):
            trial = self._pool.run(rules, case, prime=True)
            self._recording.note(case.name, trial)
            if trial.problem:
                return
            passes.append(trial)
            states += trial.states
            if states["looks"] >= 2 * ENOUGH_SAMPLES or not states["looks"]:
                break
        self._sampled[case.name] = as_shares(states, trial.samples[BEFORE]["connections"])
        # A pass may meet cold caches or a stall, so the quickest one says most about the trials to come.
        warm_up = max((self._summary_of(case, trial) for trial in passes), key=lambda summary: summary.speed)
        self._warm_ups[case.name] = warm_up
        self._expected_seconds[case.name] = warm_up.expected_seconds
        if case.name in self._sliced and not timing.can_be_sliced(case, warm_up, self._slice_round_seconds(case)):
            self._give_up_slices()

    def _summary_of(self, case: Case, trial: Trial) -> timing.WarmUp:
        seconds = max(trial.total("seconds"), 1e-6)
        speed = 1 / seconds if self._recording.design.is_duration else trial.total("work") / seconds
        if self._rules.rows is not None and self._rules.seconds:
            seconds = min(self._rules.seconds, len(self._rules.rows) / speed)
        return timing.WarmUp(trial, self._sampled[case.name], seconds, speed)

    def _slice_round_seconds(self, case: Case) -> float:
        """The shorter rounds of sliced cases share the time that whole trials would have taken."""
        return (case.workload.steady_seconds(self._rules.seconds) or 0) * self._asked_rounds / self.first_rounds

    def _plan_paused_turns(self, cases: list[Case]) -> None:
        """Choose the cases that take paused turns, and start and warm up the further servers that they need."""
        self._paused_sets = []
        whole = [case for case in cases if case.name not in self._sliced]
        needed: dict[ServerSpec, Case] = {}
        for rivals in timing.to_pause(whole, self._warm_ups):
            specs = self._pool.one_each(rivals)
            with_these = {specs[case.name]: case for case in rivals} | needed
            if all(map(self._pool.can_pause, rivals)) and self._pool.fit(with_these):
                needed = with_these
                self._paused_sets.append(rivals)
        copies = {spec for spec in needed if spec.copy} - self._warm_servers
        self._pool.start_clones(copies)
        if copies and not self._runs_on_clones:  # The lab's own server was restarted to be copied, and is cold again.
            self._warm_servers -= {spec for spec in needed if not spec.copy}
        for spec, case in needed.items():
            self._warm_up(case, spec)

    # A round.

    def play(self, cases: list[str], round_number: int, is_confirming: bool) -> Iterator[tuple[str, Trial]]:
        rules = replace(self._rules, seed=(*self._rules.seed, round_number))
        for name, trial in self._trials(self._named(cases), rules, round_number, is_confirming):
            if name in self._sampled:
                trial.samples[SAMPLED] = self._sampled.pop(name)
            yield name, trial

    def _trials(
        self, cases: list[Case], rules: Rules, round_number: int, is_confirming: bool
    ) -> Iterator[tuple[str, Trial]]:
        steady = [case for case in cases if case.name in self._sliced]
        yield from self._together(steady, lambda sound: self._in_slices(sound, rules))
        # Slices take more rounds, of which the other cases sit some out. A confirmation has only those that both need.
        if steady and not is_confirming and round_number % (self.first_rounds // self._asked_rounds):
            return

        paused = {case.name for rivals in self._paused_sets for case in rivals}
        whole = [[case] for case in cases if case.name not in paused and case not in steady]
        for together in shuffled([*self._paused_sets, *whole], lambda cases: cases[0].baseline, self._order):
            if len(together) > 1:
                yield from self._together(together, lambda sound: self._in_paused_turns(sound, rules))
            else:
                yield together[0].name, self._whole(together[0], rules)

    def _together(
        self, cases: list[Case], play: Callable[[list[Case]], dict[str, Trial]]
    ) -> Iterator[tuple[str, Trial]]:
        """If one of the cases fails, the others play again without it."""
        while sound := self._sound(cases):
            try:
                trials = play(sound)
            except CaseFailed as failed:
                for name in failed.cases:
                    self._recording.note(name, Trial(problem=failed.problem))
                continue
            for name, trial in trials.items():
                self._pool.note(trial)
                yield name, trial
            return

    def _servers_of(self, cases: list[Case], specs: dict[str, ServerSpec]) -> dict[str, Server]:
        servers = {}
        for case in cases:
            try:
                servers[case.name] = self._pool.server_for(case, specs.get(case.name))
            except Unavailable as error:
                raise CaseFailed([case.name], Problem("skipped", str(error))) from None
        self._pool.move_to(list(servers.values()))
        return servers

    def _in_slices(self, cases: list[Case], rules: Rules) -> dict[str, Trial]:
        rules = replace(rules, settle_seconds=self._pool.settle_seconds)
        round_seconds = {case.name: self._slice_round_seconds(case) for case in cases}
        shortest = {case.name: timing.shortest_slice(case, self._warm_ups[case.name]) for case in cases}
        seconds = slice_seconds(cases, [case for case in self._cases.values() if case.name not in self._sliced])
        return sliced_round(self._servers_of(cases, {}), cases, rules, seconds, round_seconds, shortest, self._order)

    def _in_paused_turns(self, cases: list[Case], rules: Rules) -> dict[str, Trial]:
        rules = replace(rules, settle_seconds=self._pool.settle_seconds)
        self._paused_rounds[cases[0].baseline] += 1
        servers = self._servers_of(cases, self._pool.one_each(cases, rotation=self._paused_rounds[cases[0].baseline]))
        turn_seconds = max(timing.paused_turn_seconds(self._warm_ups[case.name]) for case in cases)
        trials = paused_round(servers, cases, self._pool, rules, turn_seconds, self._expected_seconds, self._order)
        self._expected_seconds |= {name: trial.total("seconds") for name, trial in trials.items()}
        return trials

    def _whole(self, case: Case, rules: Rules) -> Trial:
        if self._warms_up or case.name in self._already_sampled:
            return self._pool.run(rules, case, prime=self._warms_up)
        self._already_sampled.add(case.name)
        trial = self._pool.run(replace(rules, sampler=self._sampler), case)
        if not trial.problem:
            self._sampled[case.name] = as_shares(trial.states, trial.samples[BEFORE]["connections"])
        return trial
