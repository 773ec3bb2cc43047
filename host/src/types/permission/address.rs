//! Which addresses are not on the public internet.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ipnet::IpNet;

use crate::types::error::{Error, Result};

/// Whether `address` is private, loopback, link-local or otherwise not a public host.
pub(crate) fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || v4.is_documentation()
                // "This network", carrier-grade NAT, protocol assignments, benchmarking, multicast and above.
                || matches!(v4.octets(), [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] | [224..=255, ..])
        }
        IpAddr::V6(v6) => {
            let embedded = |high: u16, low: u16| {
                Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
            };
            match v6.segments() {
                // NAT64 and 6to4 reach the IPv4 address inside them.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    is_private(embedded(high, low))
                }
                // Protocol assignments (Teredo among them) and documentation.
                [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, ..] => true,
                [first, ..] => !(0x2000..=0x3fff).contains(&first),
            }
        }
    }
}

/// A block of addresses such as `10.1.0.0/16`, or a single one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddressRange(IpNet);

impl AddressRange {
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for AddressRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| {
            err!(InvalidInput, "{text:?} is not an address or a range like 10.1.0.0/16")
        })
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serialize_as_text!(AddressRange);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_hosts_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.0.1 192.0.0.8 192.168.0.1 198.18.0.1 \
            224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: \
            2001::1 fc00::1 fd00::2 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(is_private(address.parse().unwrap()), "{address}");
        }
        for address in
            "1.1.1.1 100.128.0.1 172.32.0.1 ::ffff:1.1.1.1 64:ff9b::101:101 2606:4700::1".split(' ')
        {
            assert!(!is_private(address.parse().unwrap()), "{address}");
        }
    }
}
