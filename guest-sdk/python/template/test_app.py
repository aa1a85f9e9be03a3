"""Run with `python -m unittest`. It needs no WebAssembly tools."""

import unittest

from app import Words
from cofferdam_sdk.testing import Harness


class WordsTest(unittest.TestCase):
    def test_counts_words_and_keeps_null(self) -> None:
        node = Harness(Words, {}, {"id": "int64", "note": "string"})
        outcome = node.run([{"id": 1, "note": "two words"}, {"id": 2, "note": None}])
        self.assertEqual([row["words"] for row in outcome.rows], [2, None])
        self.assertEqual(outcome.rejected, {})
