#include "methods/ctf/linear.h"

#include <assert.h>
#include <math.h>

static double over_pivot(double value, double pivot)
{
    return pivot > 0 ? value / pivot : 0;
}

void firn_factorise(int count, const double *matrix, firn_triangle lower)
{
    assert(count >= 0 && count <= FIRN_MOST_UNKNOWNS);
    for (int i = 0; i < count; i++) {
        double pivot = matrix[i * count + i];
        for (int j = 0; j < i; j++) {
            double sum = matrix[i * count + j];
            for (int k = 0; k < j; k++)
                sum -= lower[i][k] * lower[j][k];
            lower[i][j] = over_pivot(sum, lower[j][j]);
            pivot -= lower[i][j] * lower[i][j];
        }
        lower[i][i] = pivot > 1e-7 * fabs(matrix[i * count + i]) ? sqrt(pivot) : 0;
    }
}

void firn_solve_transposed(int count, firn_triangle lower, double *x)
{
    for (int i = count - 1; i >= 0; i--) {
        for (int j = i + 1; j < count; j++)
            x[i] -= lower[j][i] * x[j];
        x[i] = over_pivot(x[i], lower[i][i]);
    }
}

double firn_solve_normal(int count, const double *matrix, const double *right, double *x)
{
    firn_triangle lower;
    firn_factorise(count, matrix, lower);
    double gain = 0;
    for (int i = 0; i < count; i++) {
        double rest = right[i];
        for (int j = 0; j < i; j++)
            rest -= lower[i][j] * x[j];
        x[i] = over_pivot(rest, lower[i][i]);
        gain += x[i] * x[i] / 2;
    }
    firn_solve_transposed(count, lower, x);
    return gain;
}
