//! Components written by hand, as no SDK would make them.

use wit_component::{ComponentEncoder, StringEncoding};

/// A core module with the tool's exports. `items` come first, and `body` runs before it returns the
/// string `$text`, `$length`: at first `{}`.
fn module(items: &str, body: &str) -> String {
    format!(
        r#"{items}
        (memory $memory (export "memory") 2)
        (data (memory $memory) (i32.const 32) "{{}} not JSON")
        (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 4096))
        (func (export "skillhost:skill/tool@0.1.0#call") (param i32 i32 i32 i32) (result i32)
            (local $text i32) (local $length i32) (local $n i32)
            (local.set $text (i32.const 32))
            (local.set $length (i32.const 2))
            {body}
            (i32.store $memory (i32.const 4) (local.get $text))
            (i32.store $memory (i32.const 8) (local.get $length))
            (i32.const 0))"#
    )
}

/// The text of a component that imports nothing. `extras` are further items of the component.
pub fn text(items: &str, body: &str, extras: &str) -> String {
    format!(
        r#"(component
        {extras}
        (core module $main {})
        (core instance $main (instantiate $main))
        (type $failure (record (field "code" string) (field "message" string) (field "retryable" bool)))
        (func $call (param "name" string) (param "input" string) (result (result string (error $failure)))
            (canon lift (core func $main "skillhost:skill/tool@0.1.0#call")
                (memory (core memory $main "memory")) (realloc (core func $main "cabi_realloc"))))
        (instance $tool (export "failure" (type $failure)) (export "call" (func $call)))
        (export "skillhost:skill/tool@0.1.0" (instance $tool)))"#,
        module(items, body)
    )
}

pub fn component(items: &str, body: &str, extras: &str) -> Vec<u8> {
    ::wat::parse_str(text(items, body, extras)).unwrap()
}

pub fn running(body: &str) -> Vec<u8> {
    component("", body, "")
}

pub const LOOP: &str = "(loop $again (br $again))";

/// The parts of WASI 0.2 that the tests import.
const WASI: &str = "
    package test:guest;
    package wasi:io@0.2.0 {
        interface error { resource error; }
        interface poll { resource pollable { block: func(); } }
        interface streams {
            use error.{error};
            variant stream-error { last-operation-failed(error), closed }
            resource output-stream { blocking-write-and-flush: func(contents: list<u8>) -> result<_, stream-error>; }
        }
    }
    package wasi:cli@0.2.0 {
        interface stdout { use wasi:io/streams@0.2.0.{output-stream}; get-stdout: func() -> output-stream; }
        interface environment { get-environment: func() -> list<tuple<string, string>>; }
    }
    package wasi:clocks@0.2.0 {
        interface monotonic-clock { use wasi:io/poll@0.2.0.{pollable}; subscribe-duration: func(when: u64) -> pollable; }
    }
    package wasi:random@0.2.0 { interface random { get-random-bytes: func(len: u64) -> list<u8>; } }
    package wasi:filesystem@0.2.0 {
        interface types { resource descriptor; }
        interface preopens { use types.{descriptor}; get-directories: func() -> list<tuple<descriptor, string>>; }
    }
    package wasi:sockets@0.2.0 {
        interface network {
            enum ip-address-family { ipv4, ipv6 }
            enum error-code {
                unknown, access-denied, not-supported, invalid-argument, out-of-memory, timeout, concurrency-conflict,
                not-in-progress, would-block, invalid-state, new-socket-limit, address-not-bindable, address-in-use,
                remote-unreachable, connection-refused, connection-reset, connection-aborted, datagram-too-large,
                name-unresolvable, temporary-resolver-failure, permanent-resolver-failure,
            }
        }
        interface tcp { resource tcp-socket; }
        interface tcp-create-socket {
            use network.{error-code, ip-address-family};
            use tcp.{tcp-socket};
            create-tcp-socket: func(address-family: ip-address-family) -> result<tcp-socket, error-code>;
        }
    }
    package wasi:http@0.2.0 {
        interface types {
            use wasi:io/poll@0.2.0.{pollable};
            resource fields { constructor(); }
            resource future-trailers { subscribe: func() -> pollable; }
        }
    }
    world guest {
        import wasi:cli/stdout@0.2.0;
        import wasi:cli/environment@0.2.0;
        import wasi:clocks/monotonic-clock@0.2.0;
        import wasi:random/random@0.2.0;
        import wasi:filesystem/preopens@0.2.0;
        import wasi:sockets/tcp-create-socket@0.2.0;
        import wasi:http/types@0.2.0;
        import skillhost:skill/kv@0.1.0;
        export skillhost:skill/tool@0.1.0;
    }";

/// A component whose module has these `imports`, from WASI or from `kv`.
pub fn importing(imports: &str, body: &str) -> Vec<u8> {
    wrap(::wat::parse_str(format!("(module {})", module(imports, body))).unwrap())
}

/// Makes a component of a core module that has the tool's exports.
pub fn wrap(mut module: Vec<u8>) -> Vec<u8> {
    let mut resolve = wit_parser::Resolve::default();
    resolve.push_dir(super::repository().join("wit")).unwrap();
    let package = resolve.push_str("guest.wit", WASI).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();

    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
        .unwrap();
    ComponentEncoder::default().validate(true).module(&module).unwrap().encode().unwrap()
}
