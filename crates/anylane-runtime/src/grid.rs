//! What gives a function's inputs a shape, or its results a number.

use crate::arguments::{AddTo, List, Source};

/// Inputs that are rows of `width` elements each, for [`Function::for_each_xy`](crate::Function::for_each_xy).
#[derive(Clone, Copy, Debug)]
pub struct Grid<S> {
    inputs: S,
    width: usize,
}

impl<S> Grid<S> {
    /// `inputs`, each of which is whole rows, from the top one down.
    pub fn new(inputs: S, width: usize) -> Self {
        Self { inputs, width }
    }
}

impl<In, S: Source<In>> Source<Grid<In>> for Grid<S> {
    type Residence = S::Residence;
}

impl<S: AddTo> AddTo for Grid<S> {
    fn add_to<'a>(self, list: &mut List<'a>)
    where
        Self: 'a,
    {
        list.width = Some(self.width);
        self.inputs.add_to(list);
    }
}

/// Inputs that are layers of `height` rows of `width` elements, for
/// [`Function::for_each_xyz`](crate::Function::for_each_xyz).
#[derive(Clone, Copy, Debug)]
pub struct Grid3d<S> {
    rows: Grid<S>,
    height: usize,
}

impl<S> Grid3d<S> {
    /// `inputs`, each of which is whole layers. `x` varies fastest.
    pub fn new(inputs: S, width: usize, height: usize) -> Self {
        Self { rows: Grid::new(inputs, width), height }
    }
}

impl<In, S: Source<In>> Source<Grid3d<In>> for Grid3d<S> {
    type Residence = S::Residence;
}

impl<S: AddTo> AddTo for Grid3d<S> {
    fn add_to<'a>(self, list: &mut List<'a>)
    where
        Self: 'a,
    {
        list.height = Some(self.height);
        self.rows.add_to(list);
    }
}

/// Inputs with the number of results, for [`Function::for_each_index`](crate::Function::for_each_index).
#[derive(Clone, Copy, Debug)]
pub struct Indices<S> {
    inputs: S,
    len: usize,
}

impl<S> Indices<S> {
    /// A result for each index below `len`, however long the `inputs` are.
    pub fn new(inputs: S, len: usize) -> Self {
        Self { inputs, len }
    }
}

impl<In, S: Source<In>> Source<In> for Indices<S> {
    type Residence = S::Residence;
}

impl<S: AddTo> AddTo for Indices<S> {
    fn add_to<'a>(self, list: &mut List<'a>)
    where
        Self: 'a,
    {
        list.len = Some(self.len);
        self.inputs.add_to(list);
    }
}
