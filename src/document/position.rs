//! Byte offsets to lines and columns.

/// Counted from 1; the column is in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };
}

/// Finds positions in one pass over the text, if the offsets come in rising order. This keeps the
/// time linear for a one-line JSON dump with many findings.
pub struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    position: Position,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, position: Position::START }
    }

    pub fn seek(&mut self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        if offset < self.offset {
            *self = Self::new(self.text);
        }
        for (index, c) in self.text[self.offset..offset].char_indices() {
            let rest = &self.text[self.offset + index..];
            if c == '\n' || (c == '\r' && !rest.starts_with("\r\n")) {
                self.position = Position { line: self.position.line + 1, column: 1 };
            } else {
                self.position.column += 1;
            }
        }
        self.offset = offset;
        self.position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_characters_and_every_line_ending() {
        let mut cursor = Cursor::new("é: a\r\nb\rc\nd");
        for (offset, line, column) in [(4, 1, 4), (7, 2, 1), (9, 3, 1), (99, 4, 2), (0, 1, 1)] {
            assert_eq!(cursor.seek(offset), Position { line, column });
        }
    }
}
