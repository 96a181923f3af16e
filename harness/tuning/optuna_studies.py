"""Optuna studies, one per cell, stored in SQLite so that a search can resume."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from harness.store.records import TrainingSummary
from harness.study.axes import get_all_axis_parsers
from harness.study.schema import Range
from harness.tracking.database import get_database_uri, prepare_search_database
from harness.tuning.searches import Search

SUMMARY_ATTRIBUTE = "facts"
STARTUP_TRIALS = 4
"""The number of initial trials, which are sampled at random and never pruned."""


class OptunaStudyManager:
    """Runs one trial at a time per search, so that results do not depend on timing."""

    def __init__(self, searches: Sequence[Search], budget: int, output_directory: Path) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        storage = optuna.storages.RDBStorage(
            get_database_uri(output_directory, prepare_search_database(output_directory).name)
        )
        pruner = optuna.pruners.MedianPruner(STARTUP_TRIALS, n_warmup_steps=2)
        self.searches, self._budget = searches, budget
        self._studies = [
            optuna.create_study(
                storage=storage,
                study_name=search.id,
                direction="maximize",
                pruner=pruner,
                load_if_exists=True,
            )
            for search in searches
        ]
        for study in self._studies:
            for interrupted in study.get_trials(states=[TrialState.RUNNING]):
                study.tell(interrupted.number, state=TrialState.FAIL)
        self._trial_counts = [len(self.list_scored_trials(index)) for index in range(len(searches))]
        self._running: dict[int, optuna.Trial] = {}
        self._reported_steps: dict[int, int] = {}

    @property
    def trials_left(self) -> int:
        return sum(max(0, self._budget - count) for count in self._trial_counts)

    def list_scored_trials(self, index: int) -> list[FrozenTrial]:
        """Return the complete and pruned trials of search `index`, up to the trial budget."""
        states = [TrialState.COMPLETE, TrialState.PRUNED]
        return self._studies[index].get_trials(states=states)[: self._budget]

    def ask(self, blocked: Collection[int] = ()) -> tuple[int, dict[str, Any]] | None:
        """Return (search index, parameters) for the idle search with the fewest trials, or None.

        The searches whose indices are in `blocked` are skipped.
        """
        pending_baselines = {
            self.searches[index].baseline
            for index, count in enumerate(self._trial_counts)
            if count < self._budget - 1
        }
        available = [
            index
            for index, count in enumerate(self._trial_counts)
            if index not in self._running
            and index not in blocked
            and count < self._budget - (self.searches[index].baseline in pending_baselines)
        ]
        if not available:
            return None
        index = min(available, key=self._trial_counts.__getitem__)
        study, search = self._studies[index], self.searches[index]
        # Seeded by the trial index, so that a resumed search matches an uninterrupted one.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=STARTUP_TRIALS, seed=self._trial_counts[index]
        )
        is_queued = study.get_trials(states=[TrialState.WAITING])
        if not is_queued and (fixed_params := self._get_fixed_params(index)):
            study.enqueue_trial(fixed_params)
        trial = study.ask(
            {axis: _build_distribution(axis, bounds) for axis, bounds in search.ranges.items()}
        )
        self._running[index], self._reported_steps[index] = trial, 0
        return index, trial.params

    def _get_fixed_params(self, index: int) -> dict[str, Any]:
        """Return the study's values for a first trial, and a peer's best for a last trial.

        The winners are fixed over all seeds, so sampling noise in a search would look like an
        effect. Trying the best values of any other cell with the same baseline equalizes that
        noise.
        """
        search, count = self.searches[index], self._trial_counts[index]
        if count == 0:
            initial_params = search.start.get_params()
            return {
                axis: initial_params[axis]
                for axis, bounds in search.ranges.items()
                if bounds.contains(initial_params[axis])
            }
        if count < self._budget - 1:
            return {}
        peer_trials = [
            trial
            for peer_index, peer in enumerate(self.searches)
            if peer.baseline == search.baseline and peer_index != index
            for trial in self.list_scored_trials(peer_index)[:count]
        ]
        peer_best = _find_best_trial(peer_trials)
        search_best = _find_best_trial(self.list_scored_trials(index))
        if not (peer_best and search_best):
            return {}
        shared = self.searches[search.baseline].ranges
        return search_best.params | {axis: peer_best.params[axis] for axis in shared}

    def should_prune(self, index: int, validation: int, best_score: float) -> bool:
        """Report `best_score` at step `validation`, and return whether to prune the trial."""
        if validation <= self._reported_steps[index]:  # the trial restarted on another node
            return False
        self._reported_steps[index] = validation
        self._running[index].report(best_score, validation)
        return self._trial_counts[index] < self._budget - 1 and self._running[index].should_prune()

    def tell(self, index: int, summary: TrainingSummary | None, *, pruned: bool = False) -> None:
        """Finish the running trial. `summary` is None for a failure, which the next command
        retries.
        """
        trial, study = self._running.pop(index), self._studies[index]
        self._trial_counts[index] += 1
        if summary is None:
            study.tell(trial, state=TrialState.FAIL)
            return
        trial.set_user_attr(SUMMARY_ATTRIBUTE, vars(summary))
        if pruned:
            study.tell(trial, state=TrialState.PRUNED)
        else:
            study.tell(trial, summary.dev_score)

    def get_best_trial(self, index: int) -> FrozenTrial | None:
        """Return the best trial of search `index`, or None until its trial budget is used."""
        trials = self.list_scored_trials(index)
        return _find_best_trial(trials) if len(trials) == self._budget else None


def read_trial_summary(trial: FrozenTrial) -> TrainingSummary:
    """Return the training summary stored in `trial`."""
    return TrainingSummary(**trial.user_attrs[SUMMARY_ATTRIBUTE])


def _find_best_trial(trials: list[FrozenTrial]) -> FrozenTrial | None:
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    return max(complete, key=lambda trial: trial.values[0], default=None)


def _build_distribution(axis: str, bounds: Range) -> BaseDistribution:
    if get_all_axis_parsers()[axis].kind is int:
        return IntDistribution(int(bounds.low), int(bounds.high), log=bounds.log)
    return FloatDistribution(bounds.low, bounds.high, log=bounds.log)
