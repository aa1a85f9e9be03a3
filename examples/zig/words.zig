//! Counts the words of `note`, and leaves out the rows that have too few.

const std = @import("std");

const Config = struct { least: usize = 0 };
const Row = struct { note: ?[]const u8 };

pub fn main(init: std.process.Init) !void {
    // The command runs once for each batch, so nothing needs to be freed.
    const arena = init.arena.allocator();
    const arguments = try init.minimal.args.toSlice(arena);
    const config = try std.json.parseFromSliceLeaky(Config, arena, arguments[1], .{});

    var stdin = std.Io.File.stdin().readerStreaming(init.io, &.{});
    var buffer: [1 << 16]u8 = undefined;
    var stdout = std.Io.File.stdout().writerStreaming(init.io, &buffer);
    const out = &stdout.interface;

    var lines = std.mem.tokenizeScalar(u8, try stdin.interface.allocRemaining(arena, .unlimited), '\n');
    while (lines.next()) |line| {
        const row = try std.json.parseFromSliceLeaky(Row, arena, line, .{});
        var words = std.mem.tokenizeAny(u8, row.note orelse "", &std.ascii.whitespace);
        var count: usize = 0;
        while (words.next()) |_| count += 1;

        if (count < config.least) {
            try out.writeAll("null\n");
        } else {
            try out.print("{f}\n", .{std.json.fmt(.{ .note = row.note, .words = count }, .{})});
        }
    }
    try out.flush();
}
