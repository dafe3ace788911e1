"""The default learner: many-domain MDR, with groups that open on evidence and a calibrated head."""

import numpy as np

from stream_mdl.compiled import Array, aligned_zeros, kernel
from stream_mdl.learning.loop import Job, Tables, run_requests
from stream_mdl.learning.mdr import state, trust, weights
from stream_mdl.learning.mdr.state import Arrays, Scratch
from stream_mdl.learning.mdr.steps import explain, learn, score
from stream_mdl.learning.mdr.tuning import Tuning
from stream_mdl.learning.mixing import Blend
from stream_mdl.settings import ModelSettings
from stream_mdl.work import MAX_EVENT_FEATURES, OVERRUN

_ROWS_PER_RECENT_TEXT = 8


@kernel
def run(arrays: Arrays, tables: Tables, job: Job, position: int) -> int:
    return run_requests(score, explain, learn, arrays, tables, job, position)


class Mdr:
    counts = False
    owns_phrases = False  # they add little, and would double the cost of own weights
    tuning = Tuning()

    def __init__(self, settings: ModelSettings) -> None:
        assert settings.hash_bits
        rows, columns, tuning = 1 << settings.hash_bits, _weight_columns(settings), self.tuning
        row_cells = 2 * (columns + 1)
        cells = aligned_zeros(rows * row_cells + state.LINE_CELLS, np.float32)
        table = cells[: -state.LINE_CELLS].view(state.WEIGHT).reshape(rows, -1)
        population = np.zeros(1, state.POPULATION)
        population["head_mean"] = tuning.head_mean
        population["head_variance"] = tuning.head_variance
        population["complaint_share"], population["positive_complaints"] = 1, 0.5
        population["recent_loss"] = population["usual_loss"] = 0.25  # that of a coin
        self.shared = {
            "weights": table,
            "population": population,
            "totals": np.zeros(1, state.TOTALS),
            "groups": np.zeros(columns, state.GROUP_RECORD),
            "recent_texts": np.zeros(rows // _ROWS_PER_RECENT_TEXT, state.RECENT_TEXT),
            "clock": np.zeros(1, np.int64),
        }
        self.blends = {
            "weights": Blend(
                weights=[(2 * column, 2 * column + 1) for column in range(columns)],
                counts=(2 * columns, 2 * columns + 1),
            ),
            "population": Blend(),
            "totals": Blend(counts=(0, 1), sums=range(2, 2 + state.STANCES)),
            "groups": Blend(),
        }
        chosen, room = max(1, settings.groups - 1), MAX_EVENT_FEATURES + OVERRUN
        seed, row_shift = settings.model_seed << 8, 32 - settings.hash_bits
        self.arrays = Arrays(
            cells=cells,
            fading=weights.fading(columns),
            layout=np.array(
                [(chosen, settings.groups - 1, seed, row_cells, row_shift)], state.LAYOUT
            ),
            tuning=tuning.as_array(),
            scratch=Scratch(
                np.zeros(room, np.int64),
                *aligned_zeros((3, room), np.float32),
                *np.zeros((2, columns)),
            ),
            **{name: array for name, array in self.shared.items() if array is not table},
        )
        self.blank_state = np.zeros(1, state.DOMAIN)
        self.blank_state["head_variance"] = tuning.domain_head_variance
        self.blank_state["stance_evidence"] = 1 / state.STANCES
        self.blank_state["positive_rate"] = 0.5
        self.blank_per_group = np.zeros(columns, np.float32)
        self.run = run

    @staticmethod
    def row_bytes(settings: ModelSettings) -> int:
        recent_text = state.RECENT_TEXT.itemsize // _ROWS_PER_RECENT_TEXT
        return (_weight_columns(settings) + 1) * state.WEIGHT.itemsize + recent_text

    def agreement(self, state: Array, per_group: Array, group: Array) -> Array:
        return trust.agreement(self.arrays.totals, state)


def _weight_columns(settings: ModelSettings) -> int:
    """The last group is the contrary one. It needs weights only if the user puts a domain there."""
    highest = max(0, settings.groups - 2, *settings.known_groups.values())
    return (1 << (highest + 1).bit_length()) - 1  # so that rows keep to cache lines
