//! A circuit of any size, and what `ark-groth16` makes of it.

use ark_bn254::{Bn254, Fr};
use ark_groth16::{Groth16, ProvingKey};
use ark_relations::gr1cs::{
    ConstraintSynthesizer, ConstraintSystem, ConstraintSystemRef, R1CS_PREDICATE_LABEL, SynthesisError, Variable,
};
use ark_relations::lc;
use ark_std::rand::Rng;

/// "I know a number from which `x -> x * (x + round)`, for each of these rounds, leads to the public one."
#[derive(Clone, Copy)]
pub struct Chain {
    pub secret: Fr,
    pub rounds: u64,
}

impl ConstraintSynthesizer<Fr> for Chain {
    fn generate_constraints(self, system: ConstraintSystemRef<Fr>) -> Result<(), SynthesisError> {
        let (mut value, mut x) = (self.secret, system.new_witness_variable(|| Ok(self.secret))?);
        for round in 1..=self.rounds {
            value *= value + Fr::from(round);
            let next = match round == self.rounds {
                true => system.new_input_variable(|| Ok(value))?,
                false => system.new_witness_variable(|| Ok(value))?,
            };
            system.enforce_r1cs_constraint(|| lc![x], || lc![x] + (Fr::from(round), Variable::One), || lc![next])?;
            x = next;
        }
        Ok(())
    }
}

/// All that a prover is given.
pub struct Statement {
    pub key: ProvingKey<Bn254>,
    pub matrices: Vec<Vec<Vec<(Fr, usize)>>>,
    /// 1, the public variable, and the witness.
    pub assignment: Vec<Fr>,
}

impl Chain {
    /// Runs the trusted setup, and then the circuit.
    pub fn statement(self, generator: &mut impl Rng) -> Result<Statement, SynthesisError> {
        let key = Groth16::<Bn254>::generate_random_parameters_with_reduction(self, generator)?;
        let system = ConstraintSystem::new_ref();
        self.generate_constraints(system.clone())?;
        system.finalize();
        let matrices = system.to_matrices()?.remove(R1CS_PREDICATE_LABEL).ok_or(SynthesisError::PredicateNotFound)?;
        Ok(Statement {
            key,
            matrices,
            assignment: [system.instance_assignment()?, system.witness_assignment()?].concat(),
        })
    }
}
