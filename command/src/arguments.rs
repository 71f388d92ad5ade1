//! The command line. Solver flags come from the library's table of options.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use conjugo::{OptionInfo, Options};

use crate::Result;

/// The options that bear on a linear solve. `--x0` stands for `warm_start`.
const LINEAR: [&str; 7] =
    ["rtol", "atol", "max_iterations", "preconditioner", "project_rhs", "block_size", "threads"];

pub fn command() -> Command {
    let system = [
        Arg::new("matrix")
            .value_name("A.mtx")
            .value_parser(value_parser!(PathBuf))
            .required(true)
            .help("A Matrix Market file, plain or gzipped"),
        flag("laplacian", "Read the file as a graph's edge weights, and use its Laplacian"),
        file("fixed", "A sparse vector whose entries hold those unknowns at those values"),
        file("null-space", "Columns that A maps to zero; a Laplacian's are found without help"),
        file("near-null-space", "Columns of low energy, such as rigid-body modes, for multigrid"),
        file("coordinates", "An elastic body's nodes, one per row, in 2 or 3 columns"),
        flag("json", "Print one JSON object"),
    ];
    let solve = Command::new("solve")
        .about("Solve A x = b for a symmetric positive (semi)definite matrix")
        .after_help("Exit status: 0 converged, 1 not converged, 2 bad input or a failed write.")
        .args(system.clone())
        .args([
            file("rhs", "b, in one or more columns; by default a consistent one is made"),
            file("x0", "Where to start; by default zero"),
            file(
                "output",
                "Where to write x, if the solve converges; gzipped if it ends in .gz; - for standard output",
            )
            .short('o'),
            flag("write-unconverged", "Write the best x even if the solve falls short").requires("output"),
            flag("history", "List the relative residual after each iteration"),
            flag("plot", "Draw the relative residual against the iteration"),
        ]);
    let info = Command::new("info").about("Describe a matrix, and how it would be solved").args(system);
    Command::new("conjugo")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Solves sparse symmetric systems by preconditioned conjugate gradients")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([solve, info].map(|command| command.args(linear_options().map(option))))
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn file(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name("FILE").value_parser(value_parser!(PathBuf)).help(help)
}

fn linear_options() -> impl Iterator<Item = &'static OptionInfo> {
    Options::TABLE.iter().filter(|option| LINEAR.contains(&option.name))
}

fn option(info: &OptionInfo) -> Arg {
    let arg = Arg::new(info.name).long(info.name.replace('_', "-")).help_heading("Solver");
    if info.default == "false" {
        return arg.action(ArgAction::Set).num_args(0).default_missing_value("true").help(info.help);
    }
    let help = format!("{} [{}]", info.help, (info.expected)());
    arg.value_name("VALUE").allow_hyphen_values(true).default_value(info.default).help(help)
}

pub fn options(arguments: &ArgMatches) -> Result<Options> {
    let mut options = Options::default();
    for info in linear_options() {
        if let Some(value) = arguments.get_one::<String>(info.name) {
            options.set(info.name, value)?;
        }
    }
    Ok(options)
}
