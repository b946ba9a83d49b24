fn main() -> std::process::ExitCode {
    drainable::run()
}
