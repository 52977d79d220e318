//! Cuts a client's bytes into messages. `pgwire` reads the fields of each, and trusts it to have them all. Alone, it would
//! also buffer a gigabyte for anybody. So a message's size and shape are checked first.

use std::io;

use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder};

use super::fault::{BROKEN_PROTOCOL, OVER_A_LIMIT};
use super::pgwire::messages::{DecodeContext, ProtocolVersion};
use super::wire::{Message, Reply};
use super::{Fault, Result};

pub struct Codec {
    pub max_message_bytes: usize,
    context: DecodeContext,
}

/// What a message is made of.
#[derive(Clone, Copy)]
pub enum Part {
    /// Up to a zero byte.
    Text,
    Bytes(usize),
    /// A length, and then that many bytes. -1 is null.
    Value,
    /// A count, and then that many of these.
    List(&'static Part),
}

impl Codec {
    pub fn new(max_message_bytes: usize) -> Self {
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        context.awaiting_frontend_ssl = false;
        Self { max_message_bytes, context }
    }
}

impl Decoder for Codec {
    type Item = Message;
    type Error = Fault;

    fn decode(&mut self, bytes: &mut BytesMut) -> Result<Option<Message>> {
        // Every message but the first has a letter before its length. The length counts its own four bytes.
        let start = usize::from(!self.context.awaiting_frontend_startup);
        let Some(length) = bytes.get(start..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > self.max_message_bytes {
            return Err(Fault::new(
                OVER_A_LIMIT,
                format!("a message may be at most {} KiB", self.max_message_bytes >> 10),
            ));
        }
        if bytes.len() < start + length {
            return Ok(None);
        }
        let mut message = bytes.split_to(start + length);
        let body = message.get(start + 4..).ok_or_else(malformed)?;
        check(body, shape(message[..start].first()))?;
        let decoded = Message::decode(&mut message, &self.context)?.ok_or_else(malformed)?;
        self.context.awaiting_frontend_startup = false;
        Ok(Some(decoded))
    }
}

impl Encoder<Reply> for Codec {
    type Error = io::Error;

    fn encode(&mut self, reply: Reply, bytes: &mut BytesMut) -> io::Result<()> {
        Ok(reply.encode(bytes)?)
    }
}

/// Fails unless `body` starts with these parts.
pub fn check(body: &[u8], parts: &[Part]) -> Result<()> {
    parts.iter().try_fold(body, |rest, part| part.skip(rest)).map(drop).ok_or_else(malformed)
}

fn shape(letter: Option<&u8>) -> &'static [Part] {
    use Part::{Bytes, List, Text, Value};
    match letter {
        // A cancel request has this many, and a version with a user's name has more.
        None => &[Bytes(12)],
        Some(b'Q') => &[Text],
        Some(b'P') => &[Text, Text, List(&Bytes(4))],
        Some(b'B') => &[Text, Text, List(&Bytes(2)), List(&Value), List(&Bytes(2))],
        Some(b'D' | b'C') => &[Bytes(1), Text],
        Some(b'E') => &[Text, Bytes(4)],
        Some(_) => &[],
    }
}

impl Part {
    /// What follows this part.
    fn skip(self, bytes: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Text => bytes.get(bytes.iter().position(|&byte| byte == 0)? + 1..),
            Self::Bytes(count) => bytes.get(count..),
            Self::Value => {
                let (length, rest) = bytes.split_first_chunk()?;
                let length = i32::from_be_bytes(*length);
                if length == -1 { Some(rest) } else { rest.get(usize::try_from(length).ok()?..) }
            }
            Self::List(item) => {
                let (count, rest) = bytes.split_first_chunk()?;
                (0..u16::from_be_bytes(*count)).try_fold(rest, |rest, _| item.skip(rest))
            }
        }
    }
}

fn malformed() -> Fault {
    Fault::new(BROKEN_PROTOCOL, "a message is malformed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_is_cut_short_is_refused() {
        let bodies: [(u8, &[u8]); 5] = [
            (b'Q', b"select 1\0"),
            (b'P', b"name\0select $1\0\0\x01\0\0\0\x14"),
            (b'B', b"\0name\0\0\x01\0\0\0\x02\0\0\0\x017\xff\xff\xff\xff\0\x01\0\x01"),
            (b'D', b"Sname\0"),
            (b'E', b"\0\0\0\0\0"),
        ];
        for (letter, body) in bodies {
            for kept in 0..=body.len() {
                let mut codec = Codec::new(100);
                codec.context.awaiting_frontend_startup = false;
                let message = [&[letter][..], &(kept as u32 + 4).to_be_bytes(), &body[..kept]].concat();
                assert_eq!(codec.decode(&mut message[..].into()).is_ok(), kept == body.len(), "{letter} at {kept}");
            }
        }
    }
}
