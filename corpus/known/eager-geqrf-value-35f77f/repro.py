# On eager, for matrix [3] of the input, Q is not orthonormal
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.geqrf(x)

def inputs():
    x = torch.full([4, 2, 2], complex(1.0, 0.0), dtype=torch.complex128)
    x[3, 1, 0] = complex(2.18822063465177e-309, -3.713982513526535e-309)
    x[3, 1, 1] = complex(4.62351826114511e-309, 1.606288286514343e-309)
    return (x,)

torch.set_num_threads(1)
tested = fn

def exactly(holds):
    return torch.where(holds, 0.0, torch.inf)

def share(difference, matrix):
    norm = torch.linalg.matrix_norm(matrix.nan_to_num(0.0, 0.0, 0.0), 2, keepdim=True)
    return torch.where(difference == 0, 0.0, difference.abs() / norm)

def from_orthonormal(columns):
    return (columns.mH @ columns - torch.eye(columns.shape[-1])).abs()

def qr_errors(a, q, r):
    errors = {'R is not upper triangular': exactly(r.tril(-1) == 0)}
    if r.is_complex():
        errors['the diagonal of R is not real'] = share(r.diagonal(0, -2, -1).imag[..., None], a)
    if q is None:
        return errors | {'R.mH @ R is not A.mH @ A': share(share((r.mH @ r - a.mH @ a) / 2, a), a)}
    return errors | {'Q is not orthonormal': from_orthonormal(q), 'Q @ R is not the matrix': share(q @ r - a, a)}

def reflector_errors(a, packed, tau):
    k = tau.shape[-1]
    return qr_errors(a, torch.linalg.householder_product(packed[..., :k], tau), packed[..., :k, :].triu())

def wide(x):
    x = x.detach().cpu()
    return x.cdouble() if x.is_complex() else x.double() if x.is_floating_point() else x

args = inputs()
out = tested(*args)
errors = reflector_errors(wide(inputs()[0]), wide(out[0]), wide(out[1]))
condition = 'Q is not orthonormal'
error = errors[condition][3].max().item()
assert error <= 3.36e-14, (condition, error)
