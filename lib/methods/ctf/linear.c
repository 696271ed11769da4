#include "methods/ctf/linear.h"

#include <assert.h>
#include <math.h>

/* Cholesky's method. A dropped unknown has zeros for its column. */
double firn_solve_normal(int count, const double *matrix, const double *right, double *x)
{
    assert(count >= 0 && count <= FIRN_MOST_UNKNOWNS);
    double lower[FIRN_MOST_UNKNOWNS][FIRN_MOST_UNKNOWNS], inverse[FIRN_MOST_UNKNOWNS] = {0},
                                                          gain = 0;
    for (int i = 0; i < count; i++) {
        double pivot = matrix[i * count + i], rest = right[i];
        for (int j = 0; j < i; j++) {
            double sum = matrix[i * count + j];
            for (int k = 0; k < j; k++)
                sum -= lower[i][k] * lower[j][k];
            lower[i][j] = sum * inverse[j];
            pivot -= lower[i][j] * lower[i][j];
            rest -= lower[i][j] * x[j];
        }
        inverse[i] = pivot > 1e-7 * fabs(matrix[i * count + i]) ? 1 / sqrt(pivot) : 0;
        x[i] = rest * inverse[i];
        gain += x[i] * x[i] / 2;
    }
    for (int i = count - 1; i >= 0; i--) {
        for (int j = i + 1; j < count; j++)
            x[i] -= lower[j][i] * x[j];
        x[i] *= inverse[i];
    }
    return gain;
}
