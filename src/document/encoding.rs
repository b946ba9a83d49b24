//! Bytes to text: UTF-8, or the UTF-16 that PowerShell writes.

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EncodingError {
    #[error("line {0} is not valid {1}; save the file as UTF-8")]
    Invalid(usize, &'static str),
    #[error("holds NUL bytes, as UTF-16 without a byte order mark does; save the file as UTF-8")]
    Nul,
}

pub fn decode_text(bytes: Vec<u8>) -> Result<String, EncodingError> {
    let (text, encoding, is_invalid) = encoding_rs::UTF_8.decode(&bytes);
    // The YAML parser takes a NUL for the end of the input, and would drop what follows.
    if text.contains('\0') {
        return Err(EncodingError::Nul);
    } else if is_invalid {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
        return Err(EncodingError::Invalid(line.unwrap_or(0) + 1, encoding.name()));
    }
    // Concatenated files have byte order marks on later lines.
    Ok(text.replace("\n\u{feff}", "\n"))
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
            (b"\xff\xfea", Err(EncodingError::Invalid(1, "UTF-16LE"))),
            (b"a\0b\0", Err(EncodingError::Nul)),
            (b"a\n\xe9", Err(EncodingError::Invalid(2, "UTF-8"))),
        ];
        for (bytes, expected) in cases {
            assert_eq!(decode_text(bytes.to_vec()), expected.map(String::from));
        }
    }
}
