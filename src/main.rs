fn main() {
    logferry::cli::main()
}
