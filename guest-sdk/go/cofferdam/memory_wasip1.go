package cofferdam

// Values in the memory that is shared with the host, laid out by the component model's canonical ABI.

import (
	"runtime/debug"
	"strings"
	"unsafe"
)

var (
	// What the host has written, by address. Each of its lists and strings is one allocation.
	received map[uint32][]byte
	// What the host is about to read.
	lent [][]byte

	// The WASI adapter asks for a page of stack and one of state before Go's allocator has started.
	early     [2 << 16 / 8]uint64
	earlyUsed uint32

	nudge []byte
)

// The collector reads the clock, and a component that calls the host from within cabi_realloc
// traps. So the collector runs only while the node's own code does.
func pauseCollector() { debug.SetGCPercent(-1) }

func resumeCollector() {
	debug.SetGCPercent(100)
	// Only a large allocation is sure to make it notice what arrived while it was paused.
	nudge = make([]byte, 33<<10)
}

func init() {
	pauseCollector()
	received = map[uint32][]byte{}
}

//go:wasmexport cabi_realloc
func allocate(_, _, align, size uint32) uint32 {
	if size == 0 {
		return align
	}
	if received == nil {
		words := early[earlyUsed : earlyUsed+(size+7)/8]
		earlyUsed += uint32(len(words))
		return uint32(uintptr(unsafe.Pointer(&words[0])))
	}
	bytes := make([]byte, size)
	received[address(bytes)] = bytes
	return address(bytes)
}

func address(bytes []byte) uint32 { return uint32(uintptr(unsafe.Pointer(unsafe.SliceData(bytes)))) }

// take returns a list that the host wrote, and leaves it to the collector.
func take(at uint32) []byte {
	bytes := received[at]
	delete(received, at)
	return bytes
}

// record is a value as it lies in memory. All its parts here take 4 bytes, or are padded to that.
type record []byte

func (r record) word(at int) uint32   { return le.Uint32(r[at:]) }
func (r record) list(at int) []byte   { return take(r.word(at)) }
func (r record) string(at int) string { return string(r.list(at)) }

func (r record) putWord(word int) record { return le.AppendUint32(r, uint32(word)) }

func (r record) putList(items []byte, count int) record {
	lent = append(lent, items)
	if count == 0 {
		return r.putWord(0).putWord(0)
	}
	return r.putWord(int(address(items))).putWord(count)
}

func (r record) putBytes(bytes []byte) record { return r.putList(bytes, len(bytes)) }

func (r record) putString(text string) record {
	return r.putBytes([]byte(strings.ToValidUTF8(text, "\uFFFD")))
}

func putEach[T any](r record, items []T, put func(record, T) record) record {
	var list record
	for _, item := range items {
		list = put(list, item)
	}
	return r.putList(list, len(items))
}

// lend keeps the record in place until the next call, and returns its address.
func (r record) lend() uint32 {
	lent = append(lent, r)
	return address(r)
}
