/* Small symmetric matrices: normal equations and eigenvectors. */
#ifndef FIRN_METHODS_LINEAR_H
#define FIRN_METHODS_LINEAR_H

enum { FIRN_MOST_UNKNOWNS = 30 };

typedef double firn_triangle[FIRN_MOST_UNKNOWNS][FIRN_MOST_UNKNOWNS];

/* Cholesky's factor of a matrix as firn_solve_normal takes it. An unknown that is dropped has zeros
 * for its column. Nothing is written above the diagonal. */
void firn_factorise(int count, const double *matrix, firn_triangle lower);

/* These replace x by the y for which lower y = x, and lower^T y = x. */
void firn_solve_lower(int count, firn_triangle lower, double *x);
void firn_solve_transposed(int count, firn_triangle lower, double *x);

/* Solves matrix x = right for a symmetric matrix of count rows and columns, of which the lower
 * triangle is read. An unknown that the earlier ones all but determine, or in which the matrix is
 * not positive, gets 0. Gives right . x / 2, which is the gain of a Newton step. */
double firn_solve_normal(int count, const double *matrix, const double *right, double *x);

/* The eigenvalues of such a matrix, the largest first, and their unit vectors as [value][count]. */
void firn_diagonalise(int count, const double *matrix, double *values, double *vectors);

/* The same for any count. It overwrites the matrix. */
void firn_diagonalise_in_place(int count, double *matrix, double *values, double *vectors);

#endif
