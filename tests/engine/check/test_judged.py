"""All that ran is judged: first calls, the type of a result, a missing backward. What was not is said."""

import collections
import itertools
import random
import runpy
import sys

import numpy as np
import onnx
import pytest
import torch
from hypothesis import strategies as st

import difftest
from difftest.backends import Backend, Compiled, Kernels, OnnxFile, Python, Script
from difftest.core.user_code import loading

aten = torch.ops.aten
X = torch.linspace(-1, 2, 12).reshape(3, 4)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mismatch_of(*args, **options):
    with pytest.raises(difftest.Mismatch) as caught:
        difftest.check(*args, **{"dtypes": "float32", "cases": 3} | options)
    return caught.value


def assert_reproduced(mismatch, error=AssertionError):
    with pytest.raises(error):
        runpy.run_path(str(mismatch.reproducer))


def off_on_call(number, graph):
    calls = itertools.count()

    def run(*args):
        offset = next(calls) == number
        return [out + offset for out in graph(*args)]

    return run


def wrong_at_first(graph, inputs):
    return off_on_call(0, graph)


def wrong_the_second_time(graph, inputs):
    return off_on_call(1, graph)


class TestFirstCalls:
    @pytest.mark.parametrize("dynamic", [False, True])
    def test_alone(self, dynamic):
        verdict = difftest.compare(aten.exp.default, X, backend=Compiled(backend=wrong_at_first, dynamic=dynamic))
        assert verdict.kind == "value" and "on its first call" in verdict.message

    @pytest.mark.parametrize("compiler", [wrong_at_first, wrong_the_second_time])
    def test_in_a_batch_with_a_reproducer(self, compiler):
        mismatch = mismatch_of(aten.exp.default, backend=Compiled(backend=compiler), layouts="contiguous")
        assert mismatch.kind == "value"
        assert_reproduced(mismatch)

    def test_the_first_backward(self):
        calls = itertools.count()

        def compiler(graph, inputs):
            def run(*args):
                (out,) = graph(*args)
                return [out if next(calls) else 2 * out - out.detach()]

            return run

        verdict = difftest.compare(aten.exp.default, X.clone().requires_grad_(), backend=Compiled(backend=compiler))
        assert verdict.kind == "gradient" and "on its first call" in verdict.message

    def test_a_complex_inverse_that_aot_autograd_gets_wrong_only_once(self):
        z = torch.complex(X, X.cos())[:, :2].contiguous()
        compiled = torch.compile(lambda a: torch.linalg.pinv(a), backend="aot_eager")
        if torch.allclose(compiled(z), compiled(z)):
            pytest.skip("this torch is right both times")
        assert difftest.compare(torch.linalg.pinv, z, backend="compiled:aot_eager", search=False).status == "fail"

    def test_a_kernel_is_not_said_to_read_stray_memory(self):
        calls = itertools.count()
        verdict = difftest.compare(lambda x: x.exp() * bool(next(calls)), X, like=torch.exp)
        assert verdict.kind == "value" and "on its first call" in verdict.message

    @pytest.mark.slow
    def test_in_another_interpreter(self, tmp_path):
        (tmp_path / "theirs.py").write_text(
            "def compiler(graph, inputs):\n"
            "    offsets = [1]\n"
            "    return lambda *args: [graph(*args)[0] + (offsets.pop() if offsets else 0)]\n"
            "def sparse(x):\n"
            "    return x.exp().to_sparse()\n"
        )
        theirs = loading.load_file(tmp_path / "theirs.py")
        backend = Python(sys.executable, Compiled(backend=theirs.compiler))
        assert "on its first call" in difftest.compare(aten.exp.default, X, backend=backend).message
        backend = Python(sys.executable, Kernels({"aten.exp.default": theirs.sparse}))
        assert "sparse_coo" in difftest.compare(aten.exp.default, X, backend=backend).message


class Tagged(torch.Tensor):
    pass


def as_sparse(x):
    return x.neg().to_sparse()


def as_subclass(x):
    return x.neg().as_subclass(Tagged)


def as_meta(x):
    return x.neg().to("meta")


def as_array(x):
    return x.detach().neg().numpy()


def in_a_dict(x):
    return {"y": x.neg()}


def in_a_list(x):
    return [x.neg()]


def named_results(x):
    return {"low": x.amin(0), "both": (x.exp(), x.amax(0))}


def with_a_wrong_part(x):
    return {"low": x.amin(0), "both": (x.exp(), x.amax(0) + 1)}


class Flat(Backend):
    name = "flat"

    def build_one(self, job, device):
        return lambda *args: [leaf.to_dense() for leaf in torch.utils._pytree.tree_leaves(job.function(device)(*args))]

    def script(self, case, device, single):
        return Script(["tested = fn"])


class TestResults:
    @pytest.mark.parametrize(
        ("kernel", "message"),
        [
            (as_sparse, "is a sparse_coo tensor, expected a tensor"),
            (as_subclass, "of the subclass Tagged"),
            (as_meta, "is a tensor on meta"),
            (as_array, "of the type ndarray"),
            (in_a_dict, "returns {'y': Tensor}, expected Tensor"),
            (in_a_list, "returns (Tensor,), expected Tensor"),
        ],
    )
    def test_another_type_fails_and_is_reproduced(self, kernel, message):
        mismatch = mismatch_of(kernel, like=aten.neg.default, layouts="contiguous")
        assert message in str(mismatch)
        assert_reproduced(mismatch)

    def test_a_number_or_a_quantised_tensor_is_not_the_tensor_that_it_equals(self):
        assert "of the type float" in difftest.compare(lambda x: x.sum().item(), X.double(), like=torch.sum).message
        codes = torch.arange(4, dtype=torch.int8)
        verdict = difftest.compare(lambda x: torch.quantize_per_tensor(x.float(), 1.0, 0, torch.qint8), codes, like=abs)
        assert "quantised" in verdict.message

    def test_harmless_differences_pass(self):
        pair = collections.namedtuple("pair", "a b")
        assert difftest.compare(lambda x: [*x.sort()], X, like=torch.sort)
        assert difftest.compare(lambda x: pair(*x.sort()), X, like=torch.sort)
        assert difftest.compare(lambda x: torch.nn.Parameter(x.exp()), X, like=torch.exp)
        z = torch.complex(X, X + 1)
        assert difftest.compare(lambda x: x.clone().conj(), z, like=torch.conj_physical)

    def test_a_dict_is_compared_by_key(self):
        def reference(x):
            return {"a": x.exp(), "b": x.sin()}

        assert difftest.compare(lambda x: {"b": x.sin(), "a": x.exp()}, X, like=reference)
        assert difftest.compare(lambda x: {"b": x.exp(), "a": x.sin()}, X, like=reference).kind == "value"
        assert difftest.compare(lambda x: {"a": x.exp(), "c": x.sin()}, X, like=reference).kind == "shape"
        assert difftest.compare(lambda x: (x.exp(), x.sin()), X, like=reference).kind == "shape"

    def test_a_reproducer_finds_its_way_into_nested_results(self):
        assert_reproduced(mismatch_of(with_a_wrong_part, like=named_results, inputs=[(X,)]))

    @pytest.mark.parametrize("function", [torch.exp, named_results, as_sparse])
    def test_a_backend_may_return_flat_dense_values(self, function):
        assert difftest.compare(function, X, backend=Flat(), search=False)


def doubled(x):
    return x * 2


def forward_only(x):
    return x.detach() * 2


class NoBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2


def without_a_formula():
    """Not at the top level, from where reproducers would copy it. Defining it again here would free it while in use."""

    @torch.library.custom_op("test_judged::doubled", mutates_args=())
    def no_formula(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    return no_formula


def shifted(sign):
    class Shift(torch.autograd.Function):
        @staticmethod
        def forward(context, x, table):
            return x + table

        @staticmethod
        def backward(context, upstream):
            return sign * upstream, None

    return Shift.apply


class TestGradients:
    @pytest.mark.parametrize("kernel", [forward_only, NoBackward.apply, without_a_formula()])
    def test_only_asking_for_them_demands_a_backward(self, kernel):
        assert mismatch_of(kernel, like=doubled, inputs=[(X,)], gradients=True).kind == "gradient"
        variable = X.clone().requires_grad_()
        assert "gradients were not tested" in str(difftest.compare(kernel, variable, like=doubled))
        with pytest.warns(RuntimeWarning, match="no gradient was judged"):
            difftest.check(kernel, like=doubled, inputs=[(variable,)], dtypes="float32", cases=3)

    def test_a_missing_backward_is_reproduced(self):
        assert_reproduced(mismatch_of(forward_only, like=doubled, inputs=[(X,)], gradients=True), RuntimeError)

    def test_one_output_without_a_backward(self):
        options = {"like": lambda x: (x.exp(), x.sin()), "inputs": [(X,)], "gradients": True}
        assert "output 1 has no backward" in str(mismatch_of(lambda x: (x.exp(), x.sin().detach()), **options))
        difftest.check(lambda x: (x.exp(), x.sin()), cases=3, **options)

    def test_one_check_of_a_backend_does_not_bind_the_next(self):
        backend = Kernels({"aten.exp.default": lambda x: x.detach().exp()})
        assert mismatch_of(aten.exp.default, backend=backend, gradients=True).kind == "gradient"
        difftest.check(aten.exp.default, backend=backend, dtypes="float32", cases=20)

    def test_they_can_be_demanded_of_any_backend(self):
        class Detaching(Flat):
            def build_one(self, job, device):
                return lambda *args: job.function(device)(*args).detach()

        assert mismatch_of(aten.exp.default, backend=Detaching(), gradients=True).kind == "gradient"

    def test_a_compiler_must_keep_the_backward(self):
        backend = Compiled(backend=lambda graph, inputs: lambda *args: [out.detach() for out in graph(*args)])
        assert difftest.compare(aten.exp.default, X.clone().requires_grad_(), backend=backend).kind == "gradient"

    def test_false_judges_none(self):
        example = X.clone().requires_grad_(), X.clone()
        difftest.check(shifted(-1), like=torch.add, inputs=[example], dtypes="float32", cases=20, gradients=False)

    def test_a_constant_argument_needs_none_and_a_variable_one_does(self):
        constant, variable = X.clone(), X.clone().requires_grad_()
        options = {"like": torch.add, "dtypes": "float32", "cases": 15, "gradients": True}
        difftest.check(shifted(1), inputs=[(variable, constant)], **options)
        assert "gradient of arg0" in str(mismatch_of(shifted(-1), inputs=[(variable, constant)], **options))
        both = [(variable, constant), (constant, variable)]
        assert "gradient of arg1" in str(mismatch_of(shifted(1), inputs=both, **options))


def single_precision(x):
    if x.dtype is not torch.float32:
        raise NotImplementedError("single precision only")
    return x * 2


class TestWhatWasNotJudged:
    @pytest.mark.parametrize("inputs", [[(X,)], st.sampled_from([(X,), (X.double(),)])], ids=["examples", "strategy"])
    def test_a_dtype_is_a_warning_only_if_it_was_asked_for(self, inputs, recwarn):
        difftest.check(single_precision, like=doubled, inputs=inputs, cases=12)
        assert not recwarn
        with pytest.warns(RuntimeWarning, match="(?s)asks for float64, in which.*single precision only") as caught:
            difftest.check(single_precision, like=doubled, inputs=inputs, cases=12, dtypes=["float32", "float64"])
        assert caught[0].filename == __file__

    def test_examples_that_are_undecided_are_not_green(self):
        with pytest.raises(difftest.NothingJudged):
            difftest.check(torch.zeros_like, like=lambda x: torch.rand_like(x) + 1, inputs=[(X,)], where=lambda: False)

    def test_empty_tensors_alone_are_not_green(self):
        def lazy(x):
            if x.numel():
                raise NotImplementedError
            return x.clone()

        with pytest.raises(difftest.NothingJudged, match="but empty tensors"):
            difftest.check(lazy, like=doubled, inputs=st.sampled_from([(X,), (X[:0],)]))


def jittered(x):
    return x * random.random() + float(np.random.rand())


class TestRandomStates:
    def test_both_sides_draw_alike_and_a_wrong_kernel_still_fails(self):
        difftest.check(jittered, like=jittered, inputs=[(X,)], cases=5, dtypes="float32")
        assert difftest.compare(lambda x: jittered(x) + 1, X, like=jittered).status == "fail"

    def test_other_draws_are_no_finding(self):
        own = np.random.default_rng(0)
        for function in (lambda x: x * own.random(), lambda x: x + torch.from_numpy(own.random(4))):
            assert difftest.compare(function, X, backend="eager").status == "undecided"
        assert difftest.compare(lambda x: x * random.uniform(0, 1), X, like=jittered).status == "undecided"

    def test_a_draw_that_the_result_does_not_depend_on_excuses_nothing(self):
        assert difftest.compare(torch.exp, X, like=lambda x: (random.random(), x.sin())[1]).status == "fail"

    def test_the_users_states_are_left_alone(self):
        def states():
            return random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]

        before = states()
        difftest.compare(jittered, X, backend="eager")
        difftest.check(lambda x, out: out.copy_(jittered(x)), like=jittered, inputs=[(X, X.clone())], writes=1, cases=2)
        assert states() == before


def test_a_backend_that_is_kept_reads_its_rewritten_weights(tmp_path):
    def save(factor):
        x, y = ([onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3, 4])] for name in "xy")
        weight = onnx.numpy_helper.from_array(np.full((3, 4), factor, np.float32), "w")
        graph = onnx.helper.make_graph([onnx.helper.make_node("Mul", ["x", "w"], ["y"])], "scale", x, y, [weight])
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)], ir_version=9)
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "scale.onnx", save_as_external_data=True, location="weights", size_threshold=0)

    backend = OnnxFile("scale.onnx")
    save(2)
    assert difftest.compare(doubled, X, backend=backend, search=False)
    save(3)
    assert difftest.compare(doubled, X, backend=backend, search=False).status == "fail"
