#include "methods/linear.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>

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

void firn_solve_lower(int count, firn_triangle lower, double *x)
{
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < i; j++)
            x[i] -= lower[i][j] * x[j];
        x[i] = over_pivot(x[i], lower[i][i]);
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
    for (int i = 0; i < count; i++)
        x[i] = right[i];
    firn_solve_lower(count, lower, x);
    double gain = 0;
    for (int i = 0; i < count; i++)
        gain += x[i] * x[i] / 2;
    firn_solve_transposed(count, lower, x);
    return gain;
}

static void turn_pair(double *first, double *second, double cosine, double sine)
{
    double old = *first;
    *first = cosine * old - sine * *second;
    *second = sine * old + cosine * *second;
}

/* One sweep of Jacobi's method. Says whether it had anything to do. */
static bool sweep(int count, double *a, double *vectors)
{
    bool turned = false;
    for (int p = 0; p < count; p++) {
        for (int q = p + 1; q < count; q++) {
            double pp = a[p * count + p], qq = a[q * count + q], pq = a[p * count + q];
            if (!(fabs(pq) > 1e-15 * sqrt(fabs(pp * qq))))
                continue;
            double angle = atan(2 * pq / (qq - pp)) / 2;
            double cosine = cos(angle), sine = sin(angle);
            for (int k = 0; k < count; k++)
                turn_pair(&a[k * count + p], &a[k * count + q], cosine, sine);
            for (int k = 0; k < count; k++) {
                turn_pair(&a[p * count + k], &a[q * count + k], cosine, sine);
                turn_pair(&vectors[p * count + k], &vectors[q * count + k], cosine, sine);
            }
            a[p * count + q] = a[q * count + p] = 0;
            turned = true;
        }
    }
    return turned;
}

void firn_diagonalise(int count, const double *matrix, double *values, double *vectors)
{
    assert(count >= 0 && count <= FIRN_MOST_UNKNOWNS);
    double copy[FIRN_MOST_UNKNOWNS * FIRN_MOST_UNKNOWNS];
    for (int i = 0; i < count; i++)
        for (int j = 0; j <= i; j++)
            copy[i * count + j] = matrix[i * count + j];
    firn_diagonalise_in_place(count, copy, values, vectors);
}

void firn_diagonalise_in_place(int count, double *matrix, double *values, double *vectors)
{
    enum { MOST_SWEEPS = 50 };
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < count; j++) {
            matrix[i * count + j] = j <= i ? matrix[i * count + j] : matrix[j * count + i];
            vectors[i * count + j] = i == j;
        }
    }
    for (int done = 0; done < MOST_SWEEPS && sweep(count, matrix, vectors);)
        done++;
    for (int i = 0; i < count; i++) {
        values[i] = matrix[i * count + i];
        for (int j = i; j > 0 && values[j] > values[j - 1]; j--) {
            double larger = values[j];
            values[j] = values[j - 1];
            values[j - 1] = larger;
            for (int k = 0; k < count; k++) /* a swap, but for a sign */
                turn_pair(&vectors[j * count + k], &vectors[(j - 1) * count + k], 0, 1);
        }
    }
}
