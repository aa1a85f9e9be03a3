"""Which columns a function is found to touch."""

import ast
import unittest

from usage import Usage


def touched(body: str) -> str | None:
    function = ast.parse(f"def transform(row):\n {body}").body[0]
    assert isinstance(function, ast.FunctionDef)
    usage = Usage.of(function)
    return None if usage is None else "".join(sorted(usage.spelled & set("abc"))) + "*" * usage.fans_out


class UsageTest(unittest.TestCase):
    def test_plain_functions_touch_the_columns_that_they_name(self) -> None:
        for body, expected in {
            "return {**row, 'b': row['a']}": "ab",
            "return row | {'b': 1} if row.get('c') else None": "bc",
            "row.update(a=1); del row['b']; return dict(row, c='c' in row)": "abc",
            "return [{**row, 'a': x} for x in row['b']]": "ab*",
            "def f(x): return x\n return row": "",
        }.items():
            self.assertEqual(touched(body), expected, body)

    def test_any_other_may_touch_them_all(self) -> None:
        for body in [
            "return {'a': row['a']}",
            "return {'a': 1, **row}",
            "return {**row, **more}",
            "return row | {key: 1}",
            "return dict(row, **more)",
            "row[key] = 1; return row",
            "row.update(**more); return row",
            "row.clear(); return row",
            "row = {}; return row",
            "from other import row; return row",
            "def f(): return row\n f().clear(); return row",
            "print(f'{row}'); return row",
            "locals()['row'].clear(); return row",
        ]:
            self.assertIsNone(touched(body), body)
