//! Bytes to text: UTF-8, or the UTF-16 that PowerShell writes.

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EncodingError {
    #[error("line {0} is not valid UTF-8; save the file as UTF-8")]
    Utf8(usize),
    #[error("starts as UTF-16 but is not valid UTF-16; save the file as UTF-8")]
    Utf16,
    #[error("holds NUL bytes, as UTF-16 without a byte order mark does; save the file as UTF-8")]
    Nul,
}

/// Decodes `bytes` and drops byte order marks. Concatenated files also have them on later lines.
pub fn decode_text(bytes: Vec<u8>) -> Result<String, EncodingError> {
    let text = decode(bytes)?;
    Ok(if text.contains('\u{feff}') { text.replace("\n\u{feff}", "\n") } else { text })
}

fn decode(mut bytes: Vec<u8>) -> Result<String, EncodingError> {
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => return decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => return decode_utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, ..] => drop(bytes.drain(..3)),
        _ => {}
    }
    // The YAML parser takes a NUL for the end of the input, and would drop what follows.
    if bytes.contains(&0) {
        return Err(EncodingError::Nul);
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        EncodingError::Utf8(valid.filter(|&&byte| byte == b'\n').count() + 1)
    })
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, EncodingError> {
    let (pairs, []) = bytes.as_chunks() else {
        return Err(EncodingError::Utf16);
    };
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|text| !text.contains('\0')).ok_or(EncodingError::Utf16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_what_editors_write() {
        let cases: [(&[u8], Result<&str, EncodingError>); 6] = [
            (b"\xef\xbb\xbfa\n\xef\xbb\xbfb", Ok("a\nb")),
            (b"\xff\xfea\0\xe9\0", Ok("aé")),
            (b"\xfe\xff\0a", Ok("a")),
            (b"\xff\xfea", Err(EncodingError::Utf16)),
            (b"a\0b\0", Err(EncodingError::Nul)),
            (b"a\n\xe9", Err(EncodingError::Utf8(2))),
        ];
        for (bytes, expected) in cases {
            assert_eq!(decode_text(bytes.to_vec()), expected.map(String::from));
        }
    }
}
