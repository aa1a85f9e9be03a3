// Package cofferdam is for writing cofferdam nodes in Go.
//
// A node is a [PlanFunc], which declares the columns that it reads and writes and returns the
// function for each row. Name it in [Export], and try it natively with [Start].
//
// NULL is nil. Other values are read as these Go types:
//
//	bool                             bool
//	int8 to int64, uint8 to uint32   int64
//	uint64                           uint64
//	float32, float64                 float32, float64
//	decimal                          *big.Rat
//	string                           string
//	binary, opaque                   []byte
//	json                             json.RawMessage
//	date, timestamp, timestamptz     time.Time, in UTC
//	time, time_ns, duration_ns       time.Duration
//	duration                         Microseconds
//	list                             []any
//	vector                           []float32
//	struct                           map[string]any
//
// [Output.Set] takes the same, and any other integer, float or slice that the column holds exactly.
// The infinities of a date or timestamp are the first and the last moment that its type can hold.
package cofferdam
