//! The conformance transform, as a WASI command.

const std = @import("std");
const Value = std.json.Value;

fn integer(value: Value) !i64 {
    return std.fmt.parseInt(i64, value.number_string, 10);
}

pub fn main(init: std.process.Init) !void {
    const arena = init.arena.allocator();
    const arguments = try init.minimal.args.toSlice(arena);
    const config = try std.json.parseFromSliceLeaky(struct { prefix: []const u8 }, arena, arguments[1], .{});
    var stdin = std.Io.File.stdin().readerStreaming(init.io, &.{});
    var buffer: [1 << 16]u8 = undefined;
    var stdout = std.Io.File.stdout().writerStreaming(init.io, &buffer);
    const out = &stdout.interface;

    var scratch = std.heap.ArenaAllocator.init(std.heap.page_allocator);
    var lines = std.mem.tokenizeScalar(u8, try stdin.interface.allocRemaining(arena, .unlimited), '\n');
    while (lines.next()) |line| {
        _ = scratch.reset(.retain_capacity);
        try answer(scratch.allocator(), config.prefix, line, out);
        try out.writeByte('\n');
    }
    try out.flush();
}

fn answer(arena: std.mem.Allocator, prefix: []const u8, line: []const u8, out: *std.Io.Writer) !void {
    const input = (try std.json.parseFromSliceLeaky(Value, arena, line, .{ .parse_numbers = false })).object;
    const id = try integer(input.get("id").?);
    if (@mod(id, 7) == 3) return out.writeAll("null");
    if (@mod(id, 101) == 5) return out.print("\"unlucky {d}\"", .{id});

    var row = try input.clone(arena);
    for (input.keys(), input.values()) |name, value| {
        try row.put(arena, try std.mem.concat(arena, u8, &.{ name, "_copy" }), value);
    }
    if (input.get("note").? == .string) {
        var words = std.mem.tokenizeScalar(u8, input.get("note").?.string, ' ');
        var count: i64 = 0;
        while (words.next()) |_| count += 1;
        try row.put(arena, "words", .{ .integer = count });
    }
    if (input.get("numbers").? == .array) {
        var total: i64 = 0;
        for (input.get("numbers").?.array.items) |item| total += if (item == .null) 0 else try integer(item);
        try row.put(arena, "total", .{ .integer = total });
    }
    if (input.get("place").? == .object and input.get("place").?.object.get("name").? == .string) {
        const name = input.get("place").?.object.get("name").?.string;
        try row.put(arena, "label", .{ .string = try std.mem.concat(arena, u8, &.{ prefix, name }) });
    }
    if (@mod(id, 2) == 0 and input.get("price").? != .null) {
        const price = try std.fmt.parseFloat(f64, input.get("price").?.number_string);
        try row.put(arena, "price", .{ .number_string = try std.fmt.allocPrint(arena, "{d:.2}", .{-price}) });
    }
    for (0..if (@mod(id, 5) == 0) 3 else 1) |part| {
        try row.put(arena, "part", .{ .integer = @intCast(part) });
        try out.print("{s}{f}", .{ if (part == 0) "[" else ",", std.json.fmt(Value{ .object = row }, .{}) });
    }
    try out.writeByte(']');
}
