//! Independent kernels as one, which gives each a range of its work-groups.
//!
//! ```text
//! if (get_group_id(0) < b_first) { ..the first kernel..; return; }
//! ..the second, with get_group_id(0) - b_first for the number of its group..
//! ```
//!
//! A whole group takes one branch, so barriers stay uniform. No kernel's arithmetic changes.

use super::{Expr, ExprKind, Kernel, Role, Statement, Substitution, Var, Variable};
use crate::{
    graph::{DType, Pointwise, Scalar},
    plan::Argument,
};

impl Kernel {
    /// Whether its work-items share any, and so have barriers.
    pub fn has_local_memory(&self) -> bool {
        self.variables.iter().any(|variable| matches!(variable.role, Role::Local(_)))
    }

    /// Whether it can run in groups of this size. A work-item that shares nothing can be the only one that is awake.
    pub fn suits_groups_of(&self, size: usize) -> bool {
        self.group_size == size || self.group_size == 1 && !self.has_local_memory()
    }

    /// One kernel that does the work of several, which suit the largest groups, and write nothing that another uses.
    pub fn bundle(members: &[Kernel]) -> Kernel {
        let group_size = members.iter().map(|member| member.group_size).fold(1, usize::max);
        let mut bundle = Kernel { family: "bundle", group_size, ..Kernel::default() };
        let mut earlier = Vec::new();
        for (member, letter) in members.iter().zip('a'..) {
            let first = (bundle.groups > 0).then(|| {
                let role = Role::Number(Argument::Scalar(Scalar::new(bundle.groups as i32)));
                let first = bundle.adopt(&Variable { name: "first".into(), ty: DType::I32.into(), role }, letter);
                Expr::new(DType::I32, ExprKind::Var(first))
            });
            if let Some(first) = &first {
                let is_earlier = Expr::apply(Pointwise::Lt, &[&Expr::new(DType::I32, ExprKind::GroupId), first]);
                earlier.push(Statement::Return);
                bundle.body.push(Statement::If(is_earlier, earlier));
            }
            let vars = member.variables.iter().map(|variable| bundle.adopt(variable, letter)).collect();
            earlier = Relocation { vars, first }.block(&member.body);
            if member.has_local_memory() {
                // After the last barrier of a branch, PoCL 3 may send every work-item the way that the first one goes.
                earlier.push(Statement::Barrier);
            }
            if member.group_size < group_size {
                let (item, zero) = (Expr::new(DType::I32, ExprKind::LocalId), Expr::integer(DType::I32, 0));
                earlier = vec![Statement::If(Expr::apply(Pointwise::Eq, &[&item, &zero]), earlier)];
            }
            bundle.groups += member.groups;
        }
        bundle.body.extend(earlier);
        bundle
    }

    /// Members share the parameter for a buffer, since it is `restrict`. Values are local to their blocks.
    fn adopt(&mut self, variable: &Variable, letter: char) -> Var {
        let is_buffer = matches!(variable.role, Role::Input(_) | Role::Output(_));
        let shared = is_buffer.then(|| self.variables.iter().position(|known| known.role == variable.role)).flatten();
        Var(shared.unwrap_or_else(|| {
            let prefix = if variable.role == Role::Value { String::new() } else { format!("{letter}_") };
            self.variables.push(Variable { name: prefix + &variable.name, ..*variable });
            self.variables.len() - 1
        }))
    }
}

/// Where a member is in its bundle.
struct Relocation {
    /// What each of its variables has become.
    vars: Vec<Var>,
    /// The number of its first group, unless that is 0.
    first: Option<Expr>,
}

impl Substitution for Relocation {
    fn var(&self, var: Var) -> Var {
        self.vars[var.0]
    }

    fn group(&self, id: &Expr) -> Expr {
        self.first.as_ref().map_or(id.clone(), |first| id - Expr::apply(Pointwise::Cast(id.ty.dtype), &[first]))
    }
}
