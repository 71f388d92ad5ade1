//! The files that describe a system.

use std::path::PathBuf;

use clap::ArgMatches;
use conjugo::files::MatrixFile;
use conjugo::{Error, Options, Problem, Solver};

use crate::{Result, note};

/// Rows or columns that a file may have however few its entries, and how many more each entry allows.
/// Beyond that a few bytes could claim all of memory, and the size line is surely a mistake.
const FREE_ROWS: usize = 1 << 20;
const FREE_COLUMNS: usize = 64;
const PER_ENTRY: usize = 100;

pub struct Inputs<'a> {
    arguments: &'a ArgMatches,
    threads: usize,
    pub matrix: MatrixFile,
}

impl<'a> Inputs<'a> {
    pub fn read(arguments: &'a ArgMatches, threads: usize) -> Result<Self> {
        let path = arguments.get_one::<PathBuf>("matrix").expect("clap requires the matrix");
        let matrix = MatrixFile::open(path, threads)?;
        let rows = matrix.shape().0;
        let needed = rows.saturating_sub(FREE_ROWS).div_ceil(PER_ENTRY);
        if matrix.entries().take(needed).count() < needed {
            return Err(format!(
                "{}: the size line claims {rows} rows, but over 99% are empty",
                path.display()
            )
            .into());
        }
        Ok(Self { arguments, threads, matrix })
    }

    pub fn unknowns(&self) -> usize {
        self.matrix.shape().0
    }

    fn file(&self, flag: &str) -> Result<Option<MatrixFile>> {
        let path = self.arguments.get_one::<PathBuf>(flag);
        Ok(path.map(|path| MatrixFile::open(path, self.threads)).transpose()?)
    }

    /// The count and the values of the vectors in a flag's file. One vector may be written as a row.
    pub fn vectors(&self, flag: &str) -> Result<Option<(usize, Vec<f64>)>> {
        let (Some(file), n) = (self.file(flag)?, self.unknowns()) else { return Ok(None) };
        let count = match file.shape() {
            (rows, columns) if rows == n && columns > 0 => columns,
            (1, columns) if columns == n => 1,
            (rows, columns) => {
                return Err(format!(
                    "--{flag} is {rows} by {columns}, but needs {n} rows and a column or more"
                )
                .into());
            }
        };
        if count > FREE_COLUMNS + file.entries().count() {
            return Err(
                format!("--{flag} claims {count} columns, but has too few entries to fill them").into()
            );
        }
        Ok(Some((count, file.to_columns()?)))
    }

    fn fixed(&self) -> Result<(Vec<usize>, Vec<f64>)> {
        let (Some(file), n) = (self.file("fixed")?, self.unknowns()) else { return Ok(Default::default()) };
        match file.shape() {
            shape if shape == (n, 1) => Ok(file.entries().map(|(i, _, value)| (i, value)).unzip()),
            (rows, columns) => Err(format!("--fixed is {rows} by {columns}, but must be {n} by 1").into()),
        }
    }

    /// The dimension, and the positions node by node.
    fn coordinates(&self) -> Result<Option<(usize, Vec<f64>)>> {
        let Some(file) = self.file("coordinates")? else { return Ok(None) };
        let (nodes, dimension) = file.shape();
        if nodes > self.unknowns() || !matches!(dimension, 2 | 3) {
            return Err(format!(
                "--coordinates is {nodes} by {dimension}, but needs a row per node, and 2 or 3 columns"
            )
            .into());
        }
        let mut positions = vec![0.0; nodes * dimension];
        file.entries().for_each(|(node, axis, value)| positions[node * dimension + axis] += value);
        Ok(Some((dimension, positions)))
    }

    pub fn set_up(&self, options: &Options) -> Result<Solver<'static>> {
        let (a, fixed, coordinates) = (self.matrix.matrix(), self.fixed()?, self.coordinates()?);
        let null_space = self.vectors("null-space")?.unwrap_or_default().1;
        let near_null_space = self.vectors("near-null-space")?.unwrap_or_default().1;
        let problem =
            if self.arguments.get_flag("laplacian") { Problem::laplacian(a) } else { Problem::matrix(a) };
        let mut problem =
            problem.fixed(&fixed.0, &fixed.1).null_space(&null_space).near_null_space(&near_null_space);
        if let Some((dimension, positions)) = &coordinates {
            problem = problem.coordinates(*dimension, positions);
        }
        Ok(Solver::new(problem, options)?)
    }
}

pub fn note_unequal_edges(solver: &Solver<'_>) {
    let count = solver.describe().unequal_edges;
    if count > 0 {
        note(format_args!(
            "the two ways of an edge differ in weight ({count} in all); the larger weight counts"
        ));
    }
}

pub fn zeros(len: usize) -> Result<Vec<f64>> {
    Ok(bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes: len * size_of::<f64>() })?)
}

/// A times a fixed pseudo-random vector, which is in A's range whether or not A is singular.
pub fn consistent_rhs(solver: &mut Solver<'_>) -> Result<Vec<f64>> {
    let n = solver.describe().unknowns;
    let (mut x, mut b, mut random) = (zeros(n)?, zeros(n)?, fastrand::Rng::with_seed(1));
    x.fill_with(|| random.f64() - 0.5);
    solver.multiply(&x, &mut b)?;
    Ok(b)
}
