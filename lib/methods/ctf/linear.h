/* Small systems of normal equations. */
#ifndef FIRN_METHODS_CTF_LINEAR_H
#define FIRN_METHODS_CTF_LINEAR_H

enum { FIRN_MOST_UNKNOWNS = 30 };

/* Solves matrix x = right for a symmetric matrix of count rows and columns, of which the lower
 * triangle is read. An unknown that the earlier ones all but determine, or in which the matrix is
 * not positive, gets 0. Gives right . x / 2, which is the gain of a Newton step. */
double firn_solve_normal(int count, const double *matrix, const double *right, double *x);

#endif
