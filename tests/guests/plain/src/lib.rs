//! A component that knows nothing of skillhost, and uses WASI's files and HTTP.
#![cfg(target_arch = "wasm32")]
#![allow(unsafe_code, missing_docs, reason = "generated glue for the component ABI")]

use std::error::Error;

use exports::test::plain::shapes;
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

wit_bindgen::generate!({ path: "plain.wit" });
export!(Plain);

struct Plain;

impl shapes::Guest for Plain {
    type Counter = Self;

    fn echo(item: shapes::Item) -> shapes::Item {
        item
    }

    fn count(bytes: Vec<u8>) -> u32 {
        bytes.len() as u32
    }
}

impl shapes::GuestCounter for Plain {
    fn new() -> Self {
        Self
    }
}

impl Guest for Plain {
    fn divide(a: i32, by: Option<i32>) -> Result<i32, String> {
        a.checked_div(by.unwrap_or(1)).ok_or("division by zero".into())
    }

    fn count(up_to: u64) {
        (0..up_to).for_each(|n| _ = std::hint::black_box(n));
    }

    fn root(of: f64) -> Option<f64> {
        Some(of.sqrt())
    }

    fn fetch(authority: String) -> Result<u16, String> {
        let request = OutgoingRequest::new(Fields::new());
        request.set_scheme(Some(&Scheme::Http)).unwrap();
        request.set_authority(Some(&authority)).unwrap();
        request.set_path_with_query(Some("/")).unwrap();
        let pending = outgoing_handler::handle(request, None).map_err(|error| error.to_string())?;
        pending.subscribe().block();
        Ok(pending.get().unwrap().unwrap().map_err(|error| error.to_string())?.status())
    }

    fn files(steps: Vec<Vec<String>>) -> Result<Vec<String>, String> {
        steps.iter().map(|words| step(words).map_err(|error| error.to_string())).collect()
    }
}

fn step(words: &[String]) -> Result<String, Box<dyn Error>> {
    let (root, _) = preopens::get_directories().pop().ok_or("no folder")?;
    let (path, argument) = (&words[1], words.get(2).map_or("", String::as_str));
    let open = |how, flags| root.open_at(PathFlags::empty(), path, how, flags);
    let (existing, writing) = (OpenFlags::empty(), DescriptorFlags::WRITE);
    match words[0].as_str() {
        "read" => {
            return Ok(String::from_utf8(open(existing, DescriptorFlags::READ)?.read(1000, 0)?.0)?);
        }
        "list" => {
            let listing = open(existing, DescriptorFlags::READ)?.read_directory()?;
            let names = std::iter::from_fn(|| Some(listing.read_directory_entry().ok()??.name));
            return Ok(names.collect::<Vec<_>>().join(" "));
        }
        "append" => {
            let file = open(OpenFlags::CREATE, writing)?;
            file.write(argument.as_bytes(), file.stat()?.size)?;
        }
        "resize" => open(OpenFlags::CREATE, writing)?.set_size(argument.parse()?)?,
        "mkdir" => root.create_directory_at(path)?,
        "rename" => root.rename_at(path, &root, argument)?,
        "remove" => root.unlink_file_at(path)?,
        "link" => root.symlink_at(path, argument)?,
        other => panic!("{other}"),
    }
    Ok(String::new())
}
