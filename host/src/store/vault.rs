//! Encryption at rest, and hashes that mean nothing outside this installation.

use std::io::Write;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hmac::{Hmac, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

use super::{Home, Row, Store, create_private, sql};
use crate::error::OrInternal;
use crate::{Error, Result, text};

const NONCE: usize = 24;

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has randomness");
    bytes
}

pub(crate) struct Vault {
    /// Keyed by the master key, which is never in the database.
    cipher: XChaCha20Poly1305,
    /// Keyed by a salt in the database, so that all nodes agree.
    hasher: Hmac<Sha256>,
}

impl Vault {
    pub async fn open(home: &Home, store: &Store) -> Result<Self> {
        let path = home.path(Home::MASTER_KEY);
        if !path.exists() {
            let _lock = home.lock().await?;
            if !path.exists() {
                create_private(&path, |file| {
                    writeln!(file, "{}", hex::encode(random::<32>()))
                        .map_err(|e| Error::file(&path, e))
                })?;
            }
        }
        let mut key = [0; 32];
        hex::decode_to_slice(text::decode(&text::read_file(&path, 1024)?)?.trim(), &mut key)
            .map_err(|_| err!(Internal, "{} must hold 64 hex digits", path.display()))?;

        let read_salt = || sql("SELECT value FROM installation WHERE name = 'salt'");
        if read_salt().optional(&store.pool).await?.is_none() {
            let insert = sql(
                "INSERT INTO installation (name, value) VALUES ('salt', $1) ON CONFLICT DO NOTHING",
            );
            store.execute(insert.bind(random::<32>().to_vec())).await?;
        }
        let salt: Vec<u8> = read_salt().one(&store.pool).await?.get("value")?;
        Ok(Self {
            cipher: XChaCha20Poly1305::new(&key.into()),
            hasher: Hmac::new_from_slice(&salt).or_internal("salt")?,
        })
    }

    /// Encrypts `value` so that it opens only for the same `place`: a row cannot be moved to another owner.
    pub fn seal(&self, place: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        self.seal_bytes(place, &serde_json::to_vec(value).or_internal("encoding")?)
    }

    pub fn seal_bytes(&self, place: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let nonce = random::<NONCE>();
        let sealed =
            self.cipher.encrypt(&nonce.into(), Payload { msg: plain, aad: place.as_bytes() });
        Ok([&nonce[..], &sealed.or_internal("encrypting")?].concat())
    }

    pub fn open_sealed<T: DeserializeOwned>(&self, place: &str, sealed: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.open_bytes(place, sealed)?)
            .map_err(|_| err!(Internal, "decrypted data is unreadable"))
    }

    /// A column that was sealed for its row's `id`. SQL's null reads as JSON's.
    pub fn open_column<T: DeserializeOwned>(&self, row: &Row, column: &str) -> Result<T> {
        match row.get::<Option<Vec<u8>>>(column)? {
            Some(sealed) => self.open_sealed(&row.get::<String>("id")?, &sealed),
            None => {
                T::deserialize(serde_json::Value::Null).or_internal("missing data in the database")
            }
        }
    }

    pub fn open_bytes(&self, place: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let plain = sealed.split_first_chunk::<NONCE>().and_then(|(nonce, rest)| {
            self.cipher.decrypt(&(*nonce).into(), Payload { msg: rest, aad: place.as_bytes() }).ok()
        });
        plain.ok_or_else(|| {
            err!(Internal, "stored data does not decrypt: this home's {} is not the one that it was stored with", Home::MASTER_KEY)
        })
    }

    /// A hash of `parts`, different for each `purpose`.
    pub fn hash(&self, purpose: &str, parts: &[&str]) -> String {
        let mut hasher = self.hasher.clone();
        for part in [purpose].iter().chain(parts) {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part.as_bytes());
        }
        hex::encode(&hasher.finalize().into_bytes()[..16])
    }
}
