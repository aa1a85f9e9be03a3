package cofferdam

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"
)

func putBit(bits []byte, at int, value bool) []byte {
	if at%8 == 0 {
		bits = append(bits, 0)
	}
	bits[at/8] &^= 1 << (at % 8)
	if value {
		bits[at/8] |= 1 << (at % 8)
	}
	return bits
}

// push appends a value. After an error, truncate removes what is left of it.
func (c *column) push(value any) error {
	if value == nil {
		c.pushNull()
		return nil
	}
	var err error
	if len(c.children) > 0 {
		err = c.pushNested(value)
	} else if !c.encode(value) {
		err = c.misfit(value)
	}
	c.endRow(true)
	return err
}

func (c *column) misfit(value any) error {
	return fmt.Errorf("%.80q (%T) does not fit %s", fmt.Sprint(value), value, c.Type)
}

func (c *column) pushNull() {
	switch c.Type.kind {
	case kindBool:
		c.values = putBit(c.values, c.length, false)
	case kindStruct:
		for _, member := range c.children {
			member.pushNull()
		}
	default:
		c.values = append(c.values, make([]byte, c.width)...)
	}
	c.endRow(false)
}

func (c *column) endRow(valid bool) {
	if c.Type.kind == kindList {
		c.offsets = le.AppendUint32(c.offsets, uint32(c.children[0].length))
	} else if len(c.offsets) > 0 {
		c.offsets = le.AppendUint32(c.offsets, uint32(len(c.values)))
	}
	c.validity = putBit(c.validity, c.length, valid)
	c.length++
}

func (c *column) truncate(length int) {
	if c.length <= length {
		return
	}
	values, children := length*c.width, length
	switch {
	case c.Type.kind == kindBool:
		values = (length + 7) / 8
	case c.Type.kind == kindList:
		children = c.offset(length)
	case len(c.offsets) > 0:
		values = c.offset(length)
	}
	c.length, c.validity, c.values = length, c.validity[:(length+7)/8], c.values[:min(values, len(c.values))]
	c.offsets = c.offsets[:min(4*length+4, len(c.offsets))]
	for _, child := range c.children {
		child.truncate(children)
	}
}

func (c *column) pushNested(value any) error {
	if items := reflect.ValueOf(value); c.Type.kind == kindList && items.Kind() == reflect.Slice {
		for at := range items.Len() {
			if err := c.children[0].push(items.Index(at).Interface()); err != nil {
				return err
			}
		}
		return nil
	}
	members, ok := value.(map[string]any)
	if !ok || c.Type.kind != kindStruct {
		return c.misfit(value)
	}
	known := 0
	for _, member := range c.children {
		value, given := members[member.Name]
		if err := member.push(value); err != nil {
			return err
		} else if given {
			known++
		}
	}
	if known < len(members) {
		return c.misfit(value)
	}
	return nil
}

// encode appends the bytes of a value without children, if the type holds it exactly.
func (c *column) encode(value any) bool {
	kind := c.Type.kind
	switch value := value.(type) {
	case string:
		c.values = append(c.values, value...)
		return kind == kindString && utf8.ValidString(value)
	case json.RawMessage:
		c.values = append(c.values, value...)
		return kind == kindJSON && utf8.Valid(value) && json.Valid(value)
	case []byte:
		c.values = append(c.values, value...)
		return kind == kindBinary || kind == kindOpaque
	case []float32:
		for _, item := range value {
			c.values = le.AppendUint32(c.values, math.Float32bits(item))
		}
		return kind == kindVector && len(value) == c.Type.size
	case bool:
		if kind == kindBool {
			c.values = putBit(c.values, c.length, value)
		}
		return kind == kindBool
	case *big.Rat:
		return kind == kindDecimal && value != nil && c.encodeDecimal(value)
	case time.Time:
		return c.encodeMoment(value)
	case time.Duration:
		ticks := int64(value)
		if !c.Type.nanos {
			ticks = value.Microseconds()
		}
		inDay := kind == kindTime && 0 <= value && value <= 24*time.Hour
		return (kind == kindDuration || inDay) && (c.Type.nanos || value%time.Microsecond == 0) && c.encodeSigned(ticks)
	case Microseconds:
		if span := time.Duration(value) * time.Microsecond; span.Microseconds() == int64(value) {
			return c.encode(span)
		}
		return kind == kindDuration && !c.Type.nanos && c.encodeSigned(int64(value))
	}
	return c.encodeNumber(reflect.ValueOf(value))
}

func (c *column) encodeNumber(number reflect.Value) bool {
	kind := c.Type.kind
	if number.CanFloat() {
		return c.encodeFloat(number.Float())
	}
	var bits uint64
	var negative bool
	if number.CanInt() {
		bits, negative = uint64(number.Int()), number.Int() < 0
	} else if number.CanUint() {
		bits = number.Uint()
	} else {
		return false
	}
	switch kind {
	case kindInt8, kindInt16, kindInt32, kindInt64:
		return negative == (int64(bits) < 0) && c.encodeSigned(int64(bits))
	case kindUint8, kindUint16, kindUint32, kindUint64:
		c.encodeBits(bits)
		return !negative && bits>>(8*c.width) == 0
	}
	whole := new(big.Rat).SetUint64(bits)
	if negative {
		whole.SetInt64(int64(bits))
	}
	if kind == kindDecimal {
		return c.encodeDecimal(whole)
	}
	float, exact := whole.Float64()
	return exact && c.encodeFloat(float)
}

func (c *column) encodeBits(bits uint64) {
	c.values = le.AppendUint64(c.values, bits)[:len(c.values)+c.width]
}

func (c *column) encodeSigned(value int64) bool {
	c.encodeBits(uint64(value))
	spare := 64 - 8*c.width
	return value<<spare>>spare == value
}

func (c *column) encodeFloat(value float64) bool {
	switch c.Type.kind {
	case kindFloat64:
		c.encodeBits(math.Float64bits(value))
		return true
	case kindFloat32:
		c.encodeBits(uint64(math.Float32bits(float32(value))))
		return float64(float32(value)) == value || math.IsNaN(value)
	}
	return false
}

func (c *column) encodeDecimal(value *big.Rat) bool {
	unscaled := new(big.Int).Mul(value.Num(), c.unit)
	if _, rest := unscaled.QuoRem(unscaled, value.Denom(), new(big.Int)); rest.Sign() != 0 || unscaled.CmpAbs(c.bound) >= 0 {
		return false
	}
	if unscaled.Sign() < 0 {
		unscaled.Add(unscaled, c.modulus())
	}
	bytes := unscaled.FillBytes(make([]byte, c.width))
	slices.Reverse(bytes)
	c.values = append(c.values, bytes...)
	return true
}

func (c *column) encodeMoment(value time.Time) bool {
	if c.Type.kind != kindTimestampTz {
		// These types hold what a clock in the value's own zone shows.
		_, offset := value.Zone()
		value = value.Add(time.Duration(offset) * time.Second)
	}
	switch c.Type.kind {
	case kindDate:
		return value.Unix()%secondsPerDay == 0 && value.Nanosecond() == 0 && c.encodeSigned(value.Unix()/secondsPerDay)
	case kindTimestamp, kindTimestampTz:
		ticks := value.UnixMicro()
		if c.Type.nanos {
			ticks = value.UnixNano()
		}
		return c.moment(ticks).Equal(value) && c.encodeSigned(ticks)
	}
	return false
}
