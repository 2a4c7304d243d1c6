"""Runs Microsoft SEAL for bench/run, through the direct bindings in PyPI's tenseal.

It answers each line of its input with one line. The first two hold the values to encrypt; then `multiply` multiplies,
relinearises and rescales, and `decrypt` gives the last product's slots.
"""

import sys

from tenseal import sealapi as seal

DEGREE = 16384
# As in Anylane's key: two primes for the last level, one for each other, and one for key switching.
PRIME_BITS = [45, 45, *[40] * 7, 50]


def main() -> None:
    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.CKKS)
    parameters.set_poly_modulus_degree(DEGREE)
    parameters.set_coeff_modulus(seal.CoeffModulus.Create(DEGREE, PRIME_BITS))
    context = seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)
    generator, keys = seal.KeyGenerator(context), seal.RelinKeys()
    generator.create_relin_keys(keys)
    encoder, evaluator = seal.CKKSEncoder(context), seal.Evaluator(context)
    plain, product = seal.Plaintext(), seal.Ciphertext()
    factors: list[seal.Ciphertext] = []
    for line in sys.stdin:
        reply = ""
        if line == "multiply\n":
            evaluator.multiply(*factors, product)
            evaluator.relinearize_inplace(product, keys)
            evaluator.rescale_to_next_inplace(product)
        elif line == "decrypt\n":
            seal.Decryptor(context, generator.secret_key()).decrypt(product, plain)
            reply = " ".join(map(repr, encoder.decode_double(plain)))
        else:
            factors.append(seal.Ciphertext())
            encoder.encode([float(word) for word in line.split()], 2.0**40, plain)
            seal.Encryptor(context, generator.secret_key()).encrypt_symmetric(plain, factors[-1])
        print(reply, flush=True)


if __name__ == "__main__":
    main()
