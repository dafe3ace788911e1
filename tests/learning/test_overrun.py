"""Vectors run past the ends of arrays. Here a forbidden page lies right beyond their room."""

import ctypes
import mmap
import random

import numpy as np
import pytest

from stream_mdl.events import Event
from stream_mdl.features.extract import blank_scratch, blank_work, pack, read_events
from tests.support.models import small

PAGE = mmap.PAGESIZE


def guarded(array):
    """A copy between two such pages, right up against the second."""
    if not isinstance(array, np.ndarray) or not array.size:
        return array
    end = (array.nbytes // PAGE + 2) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, end + PAGE), np.uint8)
    for start in 0, end:
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), PAGE, 0)
    copy = memory[end - array.nbytes : end].view(array.dtype)
    copy[:] = array
    return copy


def all_guarded(arrays):
    return type(arrays)(*map(guarded, arrays))


def random_event(rng):
    size = rng.choice((0, 1, 7, 63, 64, 65, 300, 5000))
    texts = (
        "".join(rng.choices([*"ab Z9'\u2019.,é語😀\n", " not ", "z" * 70], k=size)),
        " ".join(f"w{rng.getrandbits(30)}" for _ in range(size)),
        ",;" * size,
    )
    return Event(
        rng.choice(("a", "b" * 255)),
        rng.choice(texts),
        rng.choice((None, None, f"Subject: x\n\n{rng.choice(texts)}")),
        rng.choice((None, {f"f{n}": rng.random() for n in range(size // 2)})),
        label=rng.choice((1, -1)),
    )


@pytest.mark.parametrize("settings", [{}, {"groups": 2}, {"groups": 32}, {"learner": "mdr-paper"}])
def test_kernels_stay_within_the_room_that_they_are_given(settings):
    rng, model, plain = random.Random(0), *(small(hash_bits=8, **settings) for _ in range(2))
    learner = model.pipeline.parameters.learner
    if not learner.counts:
        cells, scratch = guarded(learner.arrays.cells), all_guarded(learner.arrays.scratch)
        learner.arrays = learner.arrays._replace(cells=cells, scratch=scratch)
    for _ in range(100):
        events = [random_event(rng) for _ in range(rng.choice((1, 3)))]
        blank = blank_work(
            len(events), pack(events), counts=learner.counts, origins=rng.random() < 0.5
        )
        work = all_guarded(blank)
        seen, tokens = blank_scratch(work)
        read_events(work, guarded(seen), all_guarded(tokens), True)
        expected = plain.pipeline.learn(plain.pipeline.prepare(events)).outcomes["probability"]
        assert model.pipeline.learn(work).outcomes["probability"].tolist() == expected.tolist()
