/* conjugo's multigrid as the preconditioner of any PETSc Krylov method.
 *
 *     mpicc petsc_shell.c $(pkg-config --cflags --libs conjugo PETSc) -o petsc_shell
 *     mpiexec -n 4 ./petsc_shell -ksp_type gmres -ksp_monitor */

#include <petscksp.h>

#include <conjugo_mpi.h>

/* conjugo's errors are the same on every rank, so this is a collective check. */
#define CHECK(pc, call) \
    PetscCheck((call) == CONJUGO_OK, PetscObjectComm((PetscObject)(pc)), PETSC_ERR_LIB, "%s", conjugo_last_error())

static PetscErrorCode destroy(PC pc) {
    conjugo_solver *solver;
    PetscFunctionBeginUser;
    PetscCall(PCShellGetContext(pc, &solver));
    PetscCall(PCShellSetContext(pc, NULL));
    CHECK(pc, conjugo_solver_free(solver));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode set_up(PC pc) {
    Mat a, band;
    PetscInt rows, columns;
    const PetscInt *start, *column;
    const PetscScalar *value;
    PetscBool is_done;
    PetscFunctionBeginUser;
    PetscCall(destroy(pc));
    PetscCall(PCGetOperators(pc, NULL, &a));
    PetscCall(MatGetSize(a, NULL, &columns));
    /* This rank's rows, with global columns: just what conjugo takes. */
    PetscCall(MatAIJGetLocalMat(a, &band));
    PetscCall(MatGetRowIJ(band, 0, PETSC_FALSE, PETSC_FALSE, &rows, &start, &column, &is_done));
    PetscCall(MatSeqAIJGetArrayRead(band, &value));
    int32_t index = sizeof(PetscInt) == 8 ? CONJUGO_INT64 : CONJUGO_INT32;
    conjugo_problem problem = {.matrix = {.rows = (size_t)rows, .columns = (size_t)columns,
                                          .entries = (size_t)start[rows], .outer = start, .inner = column,
                                          .value = value, .outer_type = index, .inner_type = index}};

    conjugo_options *options = conjugo_options_new();
    conjugo_solver *solver = NULL;
    conjugo_status status = conjugo_options_set_mpi(options, PetscObjectComm((PetscObject)pc));
    if (status == CONJUGO_OK) status = conjugo_solver_new(&problem, options, &solver);
    conjugo_options_free(options);
    PetscCall(PCShellSetContext(pc, solver));
    PetscCall(MatSeqAIJRestoreArrayRead(band, &value));
    PetscCall(MatRestoreRowIJ(band, 0, PETSC_FALSE, PETSC_FALSE, &rows, &start, &column, &is_done));
    PetscCall(MatDestroy(&band));
    CHECK(pc, status);
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode apply(PC pc, Vec r, Vec z) {
    conjugo_solver *solver;
    const PetscScalar *in;
    PetscScalar *out;
    PetscFunctionBeginUser;
    PetscCall(PCShellGetContext(pc, &solver));
    PetscCall(VecGetArrayRead(r, &in));
    PetscCall(VecGetArrayWrite(z, &out));
    CHECK(pc, conjugo_solver_precondition(solver, in, out));
    PetscCall(VecRestoreArrayWrite(z, &out));
    PetscCall(VecRestoreArrayRead(r, &in));
    PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv) {
    const PetscInt side = 200;
    PetscInt first, end, iterations;
    Mat a;
    Vec b, x;
    KSP ksp;
    PC pc;
    KSPConvergedReason reason;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));

    /* The five-point Laplacian. PETSc skips negative columns. */
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, side * side, side * side, 5, NULL, 4, NULL, &a));
    PetscCall(MatGetOwnershipRange(a, &first, &end));
    for (PetscInt i = first; i < end; i++) {
        PetscInt u = i % side, v = i / side;
        PetscInt column[5] = {i - side, u > 0 ? i - 1 : -1, i, u < side - 1 ? i + 1 : -1, v < side - 1 ? i + side : -1};
        PetscScalar value[5] = {-1, -1, 4, -1, -1};
        PetscCall(MatSetValues(a, 1, &i, 5, column, value, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(a, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(a, MAT_FINAL_ASSEMBLY));
    PetscCall(MatCreateVecs(a, &x, &b));
    PetscCall(VecSet(b, 1));

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
    PetscCall(KSPSetOperators(ksp, a, a));
    PetscCall(KSPSetType(ksp, KSPCG));
    PetscCall(KSPGetPC(ksp, &pc));
    PetscCall(PCSetType(pc, PCSHELL));
    PetscCall(PCShellSetSetUp(pc, set_up));
    PetscCall(PCShellSetApply(pc, apply));
    PetscCall(PCShellSetDestroy(pc, destroy));
    PetscCall(KSPSetFromOptions(ksp));
    PetscCall(KSPSolve(ksp, b, x));
    PetscCall(KSPGetIterationNumber(ksp, &iterations));
    PetscCall(KSPGetConvergedReason(ksp, &reason));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%s after %" PetscInt_FMT " iterations\n", KSPConvergedReasons[reason], iterations));

    PetscCall(KSPDestroy(&ksp));
    PetscCall(VecDestroy(&b));
    PetscCall(VecDestroy(&x));
    PetscCall(MatDestroy(&a));
    PetscCall(PetscFinalize());
    return reason < 0;
}
