//! A number of nodes, or a percentage of the chosen ones.

use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NodeCount {
    Nodes(usize),
    Percent(usize),
}

impl NodeCount {
    /// As providers round `maxUnavailable`.
    pub fn rounded_down(self, of: usize) -> usize {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(percent) => of * percent / 100,
        }
    }

    /// As they round `maxSurge`.
    pub fn rounded_up(self, of: usize) -> usize {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(percent) => (of * percent).div_ceil(100),
        }
    }

    pub fn is_zero(self) -> bool {
        self.rounded_up(1) == 0
    }
}

impl Default for NodeCount {
    fn default() -> Self {
        Self::Nodes(0)
    }
}

impl FromStr for NodeCount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let count = match text.strip_suffix('%') {
            Some(percent) => {
                percent.parse().ok().filter(|&percent| percent <= 100).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Nodes),
        };
        count.ok_or("expected a number of nodes, or a percentage up to 100%")
    }
}
