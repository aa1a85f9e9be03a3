//! Nodes written directly in WebAssembly, so that they can break rules that no SDK would let them.

use wit_component::{StringEncoding, embed_component_metadata};

/// Just enough of WASI preview 2 to call it without an adapter.
const WASI: &str = "
package test:guest;
package wasi:io@0.2.0 { interface poll { resource pollable; } }
package wasi:clocks@0.2.0 { interface monotonic-clock {
    use wasi:io/poll@0.2.0.{pollable};
    type duration = u64;
    subscribe-duration: func(when: duration) -> pollable;
} }
package wasi:random@0.2.0 { interface random { get-random-bytes: func(len: u64) -> list<u8>; } }
package wasi:sockets@0.2.0 {
    interface network {
        enum ip-address-family { ipv4, ipv6 }
        enum error-code {
            unknown, access-denied, not-supported, invalid-argument, out-of-memory, timeout, concurrency-conflict,
            not-in-progress, would-block, invalid-state, new-socket-limit, address-not-bindable, address-in-use,
            remote-unreachable, connection-refused, connection-reset, connection-aborted, datagram-too-large,
            name-unresolvable, temporary-resolver-failure, permanent-resolver-failure
        }
    }
    interface tcp { resource tcp-socket; }
    interface tcp-create-socket {
        use network.{ip-address-family, error-code};
        use tcp.{tcp-socket};
        create-tcp-socket: func(address-family: ip-address-family) -> result<tcp-socket, error-code>;
    }
}
package other:things { interface launch { missiles: func(); } }
world guest {
    include cofferdam:transform/transform@0.1.0;
    import wasi:clocks/monotonic-clock@0.2.0;
    import wasi:random/random@0.2.0;
    import wasi:sockets/tcp-create-socket@0.2.0;
    import other:things/launch;
}";

/// Where `process` builds its result, and the places of that result's members.
pub const ANSWER: u32 = 64;
pub const COLUMNS: u32 = ANSWER + 4;
pub const ORIGIN: u32 = ANSWER + 12;
pub const REJECTED: u32 = ANSWER + 24;
/// Free for any use.
pub const SCRATCH: u32 = 256;
const DATA: u32 = 1024;

/// The cases of `data-type`.
pub const BOOLEAN: u32 = 0;
pub const UTF8: u32 = 12;
pub const BINARY: u32 = 13;
pub const LIST: u32 = 20;

/// As it stands, it reads the string column `v` and returns it. Each member adds instructions.
#[derive(Clone, Default)]
pub struct Guest {
    pub imports: String,
    /// Further parts of the module.
    pub parts: String,
    pub start: String,
    pub plan: String,
    /// Runs once the answer is set to the input. It has `$rows`, the first column's array at
    /// `$array`, and `$i`; and `$marked` tells whether the text of that column holds a `!`.
    pub process: String,
    pub realloc: String,
    pub post_return: String,
    pub reads: Vec<String>,
    pub writes: Vec<(String, u32)>,
    pub drops: Vec<String>,
    pub filters: bool,
    pub fans_out: bool,
    data: Vec<u8>,
}

pub fn store(address: u32, words: &[u32]) -> String {
    (address..)
        .step_by(4)
        .zip(words)
        .map(|(at, word)| format!("(i32.store (i32.const {at}) (i32.const {word}))"))
        .collect()
}

impl Guest {
    pub fn new() -> Self {
        Self { reads: vec!["v".into()], writes: vec![("v".into(), UTF8)], ..Self::default() }
    }

    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut guest = Self::new();
        change(&mut guest);
        guest
    }

    pub fn processing(instructions: &str) -> Self {
        Self::with(|guest| guest.process = instructions.into())
    }

    /// Puts bytes in the module's memory, and gives their address and length.
    pub fn bytes(&mut self, bytes: &[u8]) -> [u32; 2] {
        self.data.resize(self.data.len().next_multiple_of(8), 0);
        let address = DATA + self.data.len() as u32;
        self.data.extend_from_slice(bytes);
        [address, bytes.len() as u32]
    }

    /// Puts a list in memory, whose items are each made of these words.
    pub fn list<const N: usize>(&mut self, items: &[[u32; N]]) -> [u32; 2] {
        let bytes: Vec<_> = items.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
        [self.bytes(&bytes)[0], items.len() as u32]
    }

    fn strings(&mut self, texts: Vec<String>) -> [u32; 2] {
        let items: Vec<_> = texts.iter().map(|text| self.bytes(text.as_bytes())).collect();
        self.list(&items)
    }

    /// Instructions that answer with this one array, whatever the input.
    pub fn returns(&mut self, length: u32, offsets: &[u32], values: &[u8]) -> String {
        let (offsets, values) = (self.list(offsets.as_chunks::<1>().0), self.bytes(values));
        let arrays = self.list(&[[length, 0, 0, offsets[0], offsets[1], values[0], values[1]]]);
        store(COLUMNS, &self.list(&[arrays]))
    }

    pub fn origin(&mut self, rows: &[u32]) -> String {
        let [address, count] = self.list(rows.as_chunks::<1>().0);
        store(ORIGIN, &[1, address, count])
    }

    /// A core module, which the host wraps as a component when it loads it.
    pub fn build(mut self) -> Vec<u8> {
        let writes = self.writes.clone();
        let field = |(name, ty): &(String, u32)| {
            let [address, length] = self.bytes(name.as_bytes());
            [address, length, *ty, 0, 0, 1]
        };
        let fields: Vec<_> = writes.iter().map(field).collect();
        let lists =
            [self.strings(self.reads.clone()), self.list(&fields), self.strings(self.drops.clone()), [0, 0], [0, 0]];
        let flags = u32::from(self.filters) | u32::from(self.fans_out) << 8;
        let words: Vec<_> = [&[0], lists.as_flattened(), &[flags]].concat();
        let [declared, _] = self.list(words.as_chunks::<1>().0);
        let heap = (DATA as usize + self.data.len()).next_multiple_of(8);
        let data: String = self.data.iter().map(|byte| format!("\\{byte:02x}")).collect();
        let Self { imports, parts, start, plan, process, realloc, post_return, .. } = self;
        let (pages, cleared) = (heap / 65536 + 1, store(ANSWER, &[0; 8]));
        let text = format!(
            r#"(module {imports}
            (memory (export "memory") {pages}) (data (i32.const {DATA}) "{data}") {parts}
            (global $heap (mut i32) (i32.const {heap}))
            (func $start {start}) (start $start)
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) {realloc}
                (global.get $heap)
                (global.set $heap (i32.and (i32.add (i32.add (global.get $heap) (local.get 3)) (i32.const 7)) (i32.const -8)))
                (drop (memory.grow (i32.sub (i32.add (i32.shr_u (global.get $heap) (i32.const 16)) (i32.const 1)) (memory.size)))))
            (func $marked (param $array i32) (result i32) (local $i i32)
                (loop $next (if (i32.lt_u (local.get $i) (i32.load offset=24 (local.get $array))) (then
                    (if (i32.eq (i32.load8_u (i32.add (i32.load offset=20 (local.get $array)) (local.get $i))) (i32.const 33))
                        (then (return (i32.const 1))))
                    (local.set $i (i32.add (local.get $i) (i32.const 1))) (br $next))))
                (i32.const 0))
            (func (export "cofferdam:transform/node@0.1.0#plan") (param i32 i32 i32 i32) (result i32) {plan} (i32.const {declared}))
            (func (export "cofferdam:transform/node@0.1.0#process") (param $rows i32) (param $columns i32) (param $count i32) (result i32)
                (local $array i32) (local $i i32) {cleared}
                (local.set $array (i32.load (local.get $columns)))
                (i32.store (i32.const {COLUMNS}) (local.get $columns))
                (i32.store offset=4 (i32.const {COLUMNS}) (local.get $count))
                {process} (i32.const {ANSWER}))
            (func (export "cabi_post_cofferdam:transform/node@0.1.0#process") (param i32) {post_return}))"#
        );
        let mut module = wat::parse_str(text).unwrap();
        let mut resolve = wit_parser::Resolve::default();
        resolve.push_str("transform.wit", include_str!("../wit/transform.wit")).unwrap();
        let package = resolve.push_str("guest.wit", WASI).unwrap();
        let world = resolve.select_world(&[package], None).unwrap();
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
        module
    }
}
