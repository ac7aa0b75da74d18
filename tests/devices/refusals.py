"""Code that NumPy runs and CuPy refuses. `x` is a float32 array of shape (2, 3) on the device."""

REFUSED = {
    "np.asarray(x)": TypeError,
    "np.array([x[0, 0]])": TypeError,
    "range(x[0, 0])": TypeError,
    "cp.add(x, x, where=True)": TypeError,
    "x.sum(initial=0)": TypeError,
    "x.max(where=True)": TypeError,
    "x[0] = np.ones(3)": ValueError,
    "cp.broadcast_to(np.float32(1), (2,))": TypeError,
    "cp.may_share_memory(x, np.ones(3))": TypeError,
    "cp.argsort(x, kind='quicksort')": ValueError,
    "cp.lib.stride_tricks.as_strided(x, writeable=False)": TypeError,
    "x.astype('float64', casting='safe')": TypeError,
    "x.flags.writeable": AttributeError,
    "x.setflags": AttributeError,
    "cp.errstate": AttributeError,
    "cp.vecdot": AttributeError,
    "cp.random.Generator.normal": AttributeError,
    "cp.random.Generator.permutation": AttributeError,
}

# CuPy asks for its device before it looks at these arguments, so only a GPU can confirm them.
REFUSED_ON_A_GPU = {
    "cp.add(x, np.ones(3))": TypeError,
    "cp.add(x, np.ones(()))": TypeError,
    "cp.add(x, [1, 2, 3])": TypeError,
    "cp.where(np.True_, x, x)": TypeError,
    "cp.concatenate([np.ones((2, 3)), x])": TypeError,
}
