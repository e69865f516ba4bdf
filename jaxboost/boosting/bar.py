"""The progress bar, of which a call shows one, however many fits it makes."""

import sys

from tqdm import tqdm

from jaxboost.boosting.progress import Progress


class Bar(tqdm):
    """Counts rounds. Calling it counts one, so it serves as a callback."""

    def __call__(self, progress: Progress) -> None:
        if not self.disable:
            shown = {name: value for name, value in progress.record.items() if "loss" in name or "metric" in name}
            self.set_postfix(shown, refresh=False)
            self.update()

    def report(self, line: str) -> None:
        """Print a line, if the bar has been shown."""
        if not self.disable and self.format_dict["elapsed"] >= self.delay:
            self.write(line, file=sys.stderr)

    def expect(self, n_rounds: int) -> None:
        """Say how many rounds are left, once that is known."""
        self.total = self.n + n_rounds


def progress_bar(verbose: bool | None) -> Bar:
    """A bar that obeys the `verbose` setting."""
    if verbose is not None:
        return Bar(unit="round", disable=not verbose)
    # `disable=None` hides the bar unless stderr is a terminal.
    return Bar(unit="round", delay=1.0, disable=False if "ipykernel" in sys.modules else None)
