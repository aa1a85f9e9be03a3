package cofferdam

// The exports and imports of the world in transform.wit.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// The sizes of the interface's records, and the cases of a result.
const (
	fieldSize, arraySize, listSize, headerSize, responseSize = 24, 28, 8, 16, 24
	succeeded, failed                                        = 0, 1
)

var started *Plan

// answer runs an export. A panic becomes its error, without the trace that would bury the message.
func answer(call func() (record, error), putError func(record, error) record) (result uint32) {
	lent = nil
	resumeCollector()
	defer pauseCollector()
	defer func() {
		if cause := recover(); cause != nil {
			result = putError(record{}.putWord(failed), fmt.Errorf("it panicked: %v", cause)).lend()
		}
	}()
	value, err := call()
	if err != nil {
		return putError(record{}.putWord(failed), err).lend()
	}
	return append(record{}.putWord(succeeded), value...).lend()
}

//go:wasmexport cofferdam:transform/node@0.1.0#plan
func exportedPlan(config, _, input, _ uint32) uint32 {
	return answer(func() (record, error) {
		var fields []Field
		for rest := record(take(input)); len(rest) > 0; {
			fields = append(fields, takeField(&rest))
		}
		plan, err := start(exported, string(take(config)), fields)
		if err != nil {
			return nil, err
		}
		started = plan
		var writes []*column
		for _, field := range plan.writes {
			writes = newColumn(field).flatten(writes)
		}
		r := putEach(nil, plan.reads, func(r record, field Field) record { return r.putString(field.Name) })
		r = putEach(r, writes, putField)
		r = putEach(r, plan.drops, record.putString)
		r = putEach(r, plan.renames, func(r record, pair [2]string) record { return r.putString(pair[0]).putString(pair[1]) })
		r = putEach(r, plan.order, record.putString)
		return append(r, flag(plan.Filters), flag(plan.FansOut), flag(!plan.Nondeterministic), 0), nil
	}, func(r record, err error) record {
		setting := &SettingError{}
		errors.As(err, &setting)
		return putEach(r.putString(err.Error()), setting.Path, record.putString)
	})
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func takeField(rest *record) Field {
	r := (*rest)[:fieldSize]
	*rest = (*rest)[fieldSize:]
	ty, children := Type{kind: kind(r[8])}, 0
	switch ty.kind {
	case kindDecimal:
		ty.precision, ty.scale = r[12], r[13]
	case kindTime, kindDuration, kindTimestamp, kindTimestampTz:
		ty.nanos = r[12] == 1
	case kindVector:
		ty.size = int(r.word(12))
	case kindOpaque:
		ty.source = r.string(12)
	case kindList:
		children = 1
	case kindStruct:
		children = int(r.word(12))
	}
	for range children {
		ty.children = append(ty.children, takeField(rest))
	}
	return Field{r.string(0), ty}
}

func putField(r record, c *column) record {
	const nullable = 1
	ty := c.Type
	r = r.putString(c.Name).putWord(int(ty.kind))
	if ty.kind == kindOpaque {
		return r.putString(ty.source).putWord(nullable)
	}
	// A type has at most one of these arguments, and they all start at the same place.
	argument := cmp.Or(int(ty.precision)|int(ty.scale)<<8, int(flag(ty.nanos)), ty.size, len(ty.children))
	return r.putWord(argument).putWord(0).putWord(nullable)
}

//go:wasmexport cofferdam:transform/node@0.1.0#process
func exportedProcess(rows, columns, _ uint32) uint32 {
	return answer(func() (record, error) {
		lists, reads := record(take(columns)), make([]*column, len(started.reads))
		for at, field := range started.reads {
			reads[at] = newColumn(field)
			arrays := record(lists.list(at * listSize))
			for _, c := range reads[at].flatten(nil) {
				c.length, c.validity, c.offsets, c.values = int(arrays.word(0)), arrays.list(4), arrays.list(12), arrays.list(20)
				arrays = arrays[arraySize:]
			}
		}
		output := started.process(int(rows), reads)
		r := putEach(nil, output.written, func(r record, c *column) record { return putEach(r, c.flatten(nil), putArray) })
		r = putEach(r.putWord(1), output.origin, record.putWord)
		return putEach(r, output.rejected, func(r record, it Rejection) record { return r.putWord(it.Row).putString(it.Reason) }), nil
	}, func(r record, err error) record { return r.putString(err.Error()) })
}

func putArray(r record, c *column) record {
	return r.putWord(c.length).putBytes(c.validity).putList(c.offsets, len(c.offsets)/4).putBytes(c.values)
}

//go:wasmimport cofferdam:transform/log@0.1.0 write
func importedWrite(level, message, length uint32)

func log(message string) {
	const info = 0
	held := len(lent)
	r := record{}.putString(message)
	importedWrite(info, r.word(0), r.word(4))
	lent = slices.Delete(lent, held, len(lent))
}

//go:wasmimport cofferdam:transform/http@0.1.0 send
func importedSend(requests, count, result uint32)

func send(requests []Request) []Response {
	held := len(lent)
	list := putEach(nil, requests, func(r record, it Request) record {
		r = r.putString(cmp.Or(it.Method, "GET")).putString(it.URL)
		r = putEach(r, it.Headers, func(r record, it Header) record { return r.putString(it.Name).putString(it.Value) })
		return r.putBytes(it.Body).putWord(int(flag(it.Secret != ""))).putString(it.Secret)
	})
	result := make(record, listSize)
	pauseCollector()
	importedSend(list.word(0), list.word(4), result.lend())
	lent = slices.Delete(lent, held, len(lent))
	resumeCollector()

	var responses []Response
	for r := range slices.Chunk(record(result.list(0)), responseSize) {
		if r[0] == failed {
			responses = append(responses, Response{Err: errors.New(r.string(4))})
			continue
		}
		response := Response{Status: int(le.Uint16(r[4:])), Body: r.list(16)}
		for header := range slices.Chunk(record(r.list(8)), headerSize) {
			response.Headers = append(response.Headers, Header{header.string(0), header.string(8)})
		}
		responses = append(responses, response)
	}
	return responses
}
