mod cluster;
mod document;
mod engine;
mod manifest;
mod model;
mod mutation;
mod policy;
mod rules;
mod scheduling;
#[cfg(test)]
mod testing;
mod text;
