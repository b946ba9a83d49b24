mod document;
mod model;
mod text;
