/* Arguments drawn from the fuzzer's bytes. Zero bytes give valid ones, so most calls get far. */
#include <conjugo.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST 12 /* Every size is less. */
#define EACH(i, n) for (size_t i = 0; i < (n); i++)
#define CHECK(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n%s\n", __FILE__, __LINE__, #holds, conjugo_last_error()), abort()))

typedef struct {
    long double sum[MOST][MOST], size[MOST][MOST]; /* Of the repeats, and of their magnitudes. */
} dense;

typedef struct {
    conjugo_options *handle;
    double rtol, atol, gtol, l1;
    bool is_projected, is_stochastic;
} settings;

unsigned below(unsigned limit);
bool rarely(void);
double number(void);
/* These last until the input's end. They have no spare bytes, so a memory checker sees any overrun. */
void *array(size_t bytes);
double *numbers(size_t count);
double *copy_of(const double *values, size_t count);

conjugo_matrix matrix(size_t rows, size_t columns, bool is_symmetric, double diagonal);
/* Reads a matrix that the library has accepted. */
dense densely(const conjugo_matrix *a);
settings options(void);
void bounds(size_t n, const double **lower, const double **upper);
const conjugo_monitor *monitor(void);
conjugo_status checked(conjugo_status status);

void solve(void), minimize(void), classify(void), fit(void), fit_linear(void), fit_blocks(void);
