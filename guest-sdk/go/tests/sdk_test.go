package sdk

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"time"

	. "cofferdam"
)

func field(name string, ty Type) Field { return Field{Name: name, Type: ty} }

func equal(t *testing.T, found, expected any) {
	t.Helper()
	if !reflect.DeepEqual(found, expected) {
		t.Fatalf("found %#v, expected %#v", found, expected)
	}
}

// set writes each value to a column of the type, as one row each.
func set(t *testing.T, ty Type, values ...any) (kept []any, rejected []Rejection) {
	node, err := Start(func(plan *Plan) (RowFunc, error) {
		out := plan.Write("out", ty)
		return func(row *Row) error { out.Set(row, values[row.Index()]); return nil }, nil
	}, "{}", field("id", Int64))
	equal(t, err, nil)
	rows, rejected := node.Run(make([]Values, len(values))...)
	for _, row := range rows {
		kept = append(kept, row["out"])
	}
	return kept, rejected
}

func TestAValueIsHeldExactlyOrMakesItsRowDirty(t *testing.T) {
	noon := time.Date(2024, 2, 29, 12, 0, 0, 0, time.FixedZone("", 3600))
	for _, it := range []struct {
		ty          Type
		given, held any
		misfits     []any
	}{
		{Bool, true, true, []any{1, "true"}},
		{Int8, uint16(127), int64(127), []any{128, -129, 1.0, "1", time.Second}},
		{Int64, math.MinInt64, int64(math.MinInt64), []any{uint64(1) << 63, []byte{1}}},
		{Uint32, math.MaxUint32, int64(math.MaxUint32), []any{-1, 1 << 32}},
		{Uint64, 7, uint64(7), []any{-1}},
		{Float32, 0.5, float32(0.5), []any{0.1, 1<<24 + 1}},
		{Float64, -3, -3.0, []any{1<<53 + 1}},
		{Decimal(4, 2), big.NewRat(-199, 2), big.NewRat(-199, 2), []any{100, big.NewRat(1, 3), 0.5, (*big.Rat)(nil)}},
		{String, "é", "é", []any{"\xff", 1, true}},
		{JSON, json.RawMessage("[1]"), json.RawMessage("[1]"), []any{json.RawMessage("["), "1"}},
		{Date, noon.Add(-12 * time.Hour), time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC), []any{noon}},
		{Timestamp, noon, noon.Add(time.Hour).UTC(), []any{noon.Add(1), noon.AddDate(300_000, 0, 0)}},
		{TimestampTzNs, noon.Add(1), noon.Add(1).UTC(), []any{noon.AddDate(300, 0, 0)}},
		{Time, 24 * time.Hour, 24 * time.Hour, []any{-time.Second, 25 * time.Hour, time.Nanosecond}},
		{Duration, time.Second, Microseconds(1e6), []any{time.Nanosecond, 1}},
		{DurationNs, Microseconds(2), 2 * time.Microsecond, []any{Microseconds(math.MaxInt64)}},
		{Vector(2), []float32{1, 2}, []float32{1, 2}, []any{[]float32{1}}},
		{List(Int8), []int{1}, []any{int64(1)}, []any{[]int{1, 300}, 1, Values{}}},
		{Struct(field("a", Int8), field("b", Bool)), Values{"b": true}, Values{"a": nil, "b": true},
			[]any{Values{"a": 1, "b": 1}, Values{"a": "x"}, Values{"c": 1}, []int{1}}},
	} {
		t.Run(it.ty.String(), func(t *testing.T) {
			kept, rejected := set(t, it.ty, append(append([]any{it.given}, it.misfits...), nil, it.given)...)
			equal(t, kept, []any{it.held, nil, it.held})
			equal(t, len(rejected), len(it.misfits))
			equal(t, strings.Contains(rejected[0].Reason, "does not fit"), true)
		})
	}
}

func TestARefusedNestedValueLeavesNothingBehind(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	var given, expected []any
	for range 2000 {
		items, fits := []any{}, true
		for range random.Intn(4) {
			number := random.Int63n(150)
			fits = fits && number < 128
			items = append(items, Values{"s": strings.Repeat("x", random.Intn(3)), "n": []any{nil, number}, "b": number%2 == 0}, nil)
		}
		if given = append(given, items); fits {
			expected = append(expected, items)
		}
	}
	kept, _ := set(t, List(Struct(field("s", String), field("n", List(Int8)), field("b", Bool))), given...)
	equal(t, kept, expected)
}

func TestRowsAreKeptSkippedEmittedAndRejected(t *testing.T) {
	run := func(declared bool) ([]Values, []Rejection) {
		node, err := Start(func(plan *Plan) (RowFunc, error) {
			count, out := Read[int64](plan, "n"), plan.Write("n", Int8)
			plan.Filters, plan.FansOut = declared, declared
			plan.Drop("gone")
			plan.Rename("old", "new")
			return func(row *Row) error {
				switch n, _ := count.Get(row); n {
				case 0:
					row.Skip()
				case 2:
					out.Set(row, 20)
					row.Emit()
					row.Emit()
				case 3:
					row.Emit()
					return errors.New("three")
				}
				return nil
			}, nil
		}, "{}", field("n", Int64), field("gone", Bool), field("old", String))
		equal(t, err, nil)
		return node.Run(Values{"n": 0}, Values{"n": 1, "old": "a"}, Values{"n": 3}, Values{"n": 2})
	}
	rows, rejected := run(true)
	equal(t, rows, []Values{{"n": int64(1), "new": "a"}, {"n": int64(20), "new": nil}, {"n": int64(2), "new": nil}})
	equal(t, rejected, []Rejection{{Row: 2, Reason: "three"}})
	rows, rejected = run(false)
	equal(t, []int{len(rows), len(rejected)}, []int{1, 3})
}

func TestAMistakenPlanIsRefused(t *testing.T) {
	node := func(plan *Plan) (RowFunc, error) {
		Read[string](plan, "note")
		return nil, plan.Config(&struct{ Level int }{})
	}
	for expected, input := range map[string]Field{
		"there is no column `note`":           field("other", String),
		"is date, which is read as time.Time": field("note", Date),
		`unknown field "levle"`:               field("note", String),
	} {
		if _, err := Start(node, `{"levle": 1}`, input); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("found %v, expected %s", err, expected)
		}
	}
}
